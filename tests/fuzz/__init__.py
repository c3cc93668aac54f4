"""The fuzzer: whatever a parser is given, it must end soon, with a result or an error of ours."""
