"""tests/schedlab/test_hunt.py plants these bugs, to show that the checkers find them."""

from apiserver_fake import binding, eviction
from apiserver_fake.quota import Quotas
from apiserver_fake.server import ApiServer


def no_bind_check(patch):
    patch.setattr(binding, "_why_not_bindable", lambda pod: None)


def no_quota(patch):
    patch.setattr(Quotas, "admit", lambda *arguments: None)


def no_budget(patch):
    patch.setattr(eviction, "_check_and_decrement", lambda *arguments: None)


def journal_loses_a_write(patch):
    original_init = ApiServer.__init__

    def init_without_the_last_pod(self, ctx, settings):
        for key in list(ctx.disk.table("Pod"))[-1:]:
            ctx.disk.delete_row("Pod", key)
        original_init(self, ctx, settings)

    patch.setattr(ApiServer, "__init__", init_without_the_last_pod)
