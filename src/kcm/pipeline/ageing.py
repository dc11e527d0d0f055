"""Whether a map has outgrown the documents that it was trained on."""

from kcm.maps.state import State
from kcm.pipeline.build import POOR_SHARE

# A map is trained again once this share of its documents came after it last was. Lower keeps it
# nearer to a new build, and moves documents more often.
OUTGROWN_SHARE = 0.2
# It does so sooner if this share of the additions fitted badly, once there are so many of them.
POOR_FIT_SHARE, ENOUGH_ADDITIONS = 4 * POOR_SHARE, 50


def _fits_badly(state: State) -> bool:
    history = state.history
    enough = history.added_documents >= max(history.built_documents / 10, ENOUGH_ADDITIONS)
    return enough and history.added_poor > POOR_FIT_SHARE * history.added_documents


def is_outgrown(state: State) -> bool:
    """Whether it should be trained again, and can be."""
    has_grown = state.history.added_documents > OUTGROWN_SHARE * int(state.documents.trained.sum())
    return (has_grown or _fits_badly(state)) and state.documents.can_train_again


def advice(state: State) -> str | None:
    """Why a map that cannot train itself again should be built again, if it should."""
    history, remedy = state.history, "rebuild with `kcm build --from`"
    if state.documents.can_train_again:
        return None
    if _fits_badly(state):
        share = history.added_poor / history.added_documents
        return f"{remedy}: {share:.0%} of the documents added since the build fitted badly"
    if history.added_documents > history.built_documents:
        return f"{remedy}: most of its documents have come since its topics were found"
    return None
