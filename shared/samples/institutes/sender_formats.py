"""What an institute's files have proved of their formats serves its other files, as in a copy."""

from collections.abc import Collection

from shared.copy.file_proofs import learn_formats, lend_formats
from shared.copy.proofs import Proofs
from shared.data.profiles import Profile
from shared.documents import Documents

_stored = Documents("senderformats", Proofs)


class SenderFormats:
    """Each institute may write in its own way. Files with several ids have the sender ""."""

    def __init__(self, target: str) -> None:
        self._prefix = f"{target}|"
        self._before = dict(_stored.scan(self._prefix))
        self._proofs = {key: each.model_copy(deep=True) for key, each in self._before.items()}

    def learn(self, sender: str, profile: Profile, null_words: set[str]) -> None:
        proofs = self._proofs.setdefault(self._prefix + sender, Proofs())
        proofs.null_words |= null_words
        for name, seen in profile.seen.items():
            learn_formats(proofs, name, seen)

    def lend(self, sender: str, profile: Profile, but: Collection[str], path: str) -> None:
        """Another sender's decimal commas prove nothing, but put 1.250 in doubt."""
        for name, seen in profile.seen.items():
            marks = (proofs.decimal_marks.get(name, ()) for proofs in self._proofs.values())
            seen.had_commas = any("," in each for each in marks)
        lend_formats(self._proofs[self._prefix + sender], list(profile.seen.items()), but, path)

    def null_words(self, sender: str) -> set[str]:
        return self._proofs[self._prefix + sender].null_words

    def has_years_last(self, sender: str, name: str) -> bool:
        return name in self._proofs[self._prefix + sender].years_last

    def save(self) -> None:
        """Once the load has committed."""
        for key, proofs in self._proofs.items():
            if proofs != self._before.get(key, Proofs()):
                _save(key, proofs)


def _save(key: str, proofs: Proofs) -> None:
    _stored.update(key, lambda _: proofs)
