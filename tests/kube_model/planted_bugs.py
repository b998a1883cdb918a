"""tests/schedlab/test_hunt.py plants this bug, to show that the checkers find it."""

from kube_model.informer import Informer
from kube_model.objects import key_of


def a_relist_that_drops_deletions(patch):
    replace = Informer._replace

    def replace_without_deleting(self, listed):
        listed_keys = set(map(key_of, listed.items))
        gone = {key: self.objects.pop(key) for key in list(self.objects) if key not in listed_keys}
        replace(self, listed)
        self.objects.update(gone)

    patch.setattr(Informer, "_replace", replace_without_deleting)
