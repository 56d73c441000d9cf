import pytest

from proxy.errors import StartupError
from proxy.tuning.folder import ADAPTER_FILES, MANIFEST, AdapterFolder
from proxy.tuning.manifest import Manifest, Recipe

RECIPE = Recipe(model="m", epochs=1, rank=1, learning_rate=0.1, batch_size=1, seed=0)
FIRST = Manifest(recipe=RECIPE, user=None, memories=[], dialogues=1, examples_hash="first")
SECOND = FIRST.model_copy(update={"examples_hash": "second"})


@pytest.fixture
def folder(tmp_path):
    return AdapterFolder(tmp_path / "adapter")


def finish(folder, manifest, overwrite=False):
    """Run to the end, and say whether there was a checkpoint to go on from."""
    with folder.run(manifest, overwrite):
        for name in ADAPTER_FILES:
            (folder.unfinished / name).write_text(manifest.examples_hash)
        return folder.checkpoint.exists()


def interrupt(folder, manifest, overwrite=False):
    with pytest.raises(KeyboardInterrupt), folder.run(manifest, overwrite):
        folder.checkpoint.touch()
        raise KeyboardInterrupt


def test_the_same_run_resumes_and_leaves_only_the_adapter_and_its_manifest(folder):
    interrupt(folder, FIRST)
    folder.refuse_if_taken(overwrite=False)
    assert finish(folder, FIRST)
    assert {file.name for file in folder.path.iterdir()} == {*ADAPTER_FILES, MANIFEST}


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (SECOND, "data that has changed"),
        (FIRST.model_copy(update={"recipe": RECIPE.model_copy(update={"rank": 2})}), "other options"),
    ],
)
def test_another_run_never_goes_on_from_the_checkpoint(folder, other, cause):
    interrupt(folder, FIRST)
    with pytest.raises(StartupError, match=cause):
        finish(folder, other)
    assert folder.checkpoint.exists()
    assert not finish(folder, other, overwrite=True)


def test_a_finished_adapter_is_replaced_only_on_request_and_only_by_a_finished_one(folder):
    finish(folder, FIRST)
    with pytest.raises(StartupError, match="holds a finished adapter"):
        folder.refuse_if_taken(overwrite=False)
    folder.refuse_if_taken(overwrite=True)
    interrupt(folder, SECOND, overwrite=True)
    assert folder.manifest() == FIRST and (folder.path / ADAPTER_FILES[1]).read_text() == "first"
    assert finish(folder, SECOND, overwrite=True) and folder.manifest() == SECOND


def test_a_foreign_folder_is_never_written_to(folder):
    folder.path.mkdir()
    (folder.path / ADAPTER_FILES[0]).touch()
    with pytest.raises(StartupError, match="did not make"):
        folder.refuse_if_taken(overwrite=True)


def test_a_second_run_at_once_is_refused_and_harms_nothing(folder):
    with pytest.raises(KeyboardInterrupt), folder.run(FIRST, overwrite=False):
        with pytest.raises(StartupError, match="another memoproxy tune"):
            finish(folder, SECOND, overwrite=True)
        assert folder.manifest() == FIRST
        raise KeyboardInterrupt
    assert not folder.path.exists()
