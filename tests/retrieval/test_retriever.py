"""What a model is given for an original that is not text."""

from contextlib import closing

import pytest

from ctxd.config import StoreSettings
from ctxd.errors import CtxdError
from ctxd.retrieval.retriever import Retriever
from ctxd.store import Scope, Store


@pytest.mark.parametrize("opening", [b"\x89PNG", b"\xff\xd8\xff", b"GIF89a", b"RIFF\n\0\0\0WEBP", b"%PDF-"])
def test_an_image_or_a_document_is_not_given_as_text_unless_its_bytes_are_asked_for(home, opening):
    with closing(Store(StoreSettings(dir=str(home / "store")))) as store:
        ref, fetches = store.put(opening + b"content"), []
        retriever = Retriever(lambda: iter([store]), fetches.append, Scope())
        with pytest.raises(CtxdError, match="not text"):
            retriever.run("ctxd_get", {"ref": ref})
        assert retriever.run("ctxd_get", {"ref": ref, "bytes": f"{len(opening)}:{len(opening) + 6}"})[0] == "content"
    assert [fetch.size for fetch in fetches] == [7]
