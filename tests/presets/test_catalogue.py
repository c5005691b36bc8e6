import asyncio
import os
import shutil

import pytest

from presetd.errors import Refusal
from presetd.presets.catalogue import Catalogue, site_of
from presetd.presets.folder import Folder
from tests.presets.files import MODELS


def fill(folder, title="one"):
    folder.mkdir()
    (folder / "_models.yaml").write_text(MODELS)
    (folder / "clerk.yaml").write_text(f"title: {title}")
    return folder


def swap(link, target):
    fresh = link.with_name(".fresh")
    fresh.symlink_to(target)
    fresh.replace(link)


async def opened(folder):
    catalogue = Catalogue(site_of(folder, "presetd.db"), interval=0.01)
    await catalogue.refresh()
    return catalogue


def titles(catalogue):
    return {preset.id: preset.spec.title for preset in catalogue.presets()}


def refusal(catalogue, preset_id):
    with pytest.raises(Refusal) as raised:
        catalogue.get(preset_id)
    return raised.value


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path / "presets")


async def test_watching_picks_up_a_changed_an_added_and_a_removed_file(folder):
    catalogue = await opened(folder)

    async def until(expected):
        async with asyncio.timeout(10):
            while titles(catalogue) != expected:  # noqa: ASYNC110 (the catalogue sends no signal)
                await asyncio.sleep(0.005)

    watching = asyncio.create_task(catalogue.watch())
    try:
        (folder / "clerk.yaml").write_text("title: two")
        await until({"clerk": "two"})
        (folder / "new.yml").write_text("title: new")
        await until({"clerk": "two", "new": "new"})
        (folder / "clerk.yaml").unlink()
        await until({"new": "new"})
    finally:
        watching.cancel()
    assert refusal(catalogue, "clerk").status == 404


async def test_an_edit_that_keeps_size_and_time_is_seen(folder):
    catalogue = await opened(folder)
    before = (folder / "clerk.yaml").stat()
    (folder / "clerk.yaml").write_text("title: two")
    os.utime(folder / "clerk.yaml", ns=(before.st_atime_ns, before.st_mtime_ns))
    await catalogue.refresh()
    assert titles(catalogue) == {"clerk": "two"}


async def test_a_changed_shared_entry_renews_only_its_users(folder):
    (folder / "own.yaml").write_text("model: {provider: local, model: m}")
    catalogue = await opened(folder)
    own = catalogue.get("own")
    (folder / "_models.yaml").write_text(MODELS.replace("model: m", "model: n"))
    await catalogue.refresh()
    assert catalogue.get("clerk").models["default"].model == "n"
    assert catalogue.get("own") is own


async def test_the_folder_may_be_a_link_that_is_swapped(tmp_path):
    swap(tmp_path / "live", fill(tmp_path / "v1"))
    catalogue = await opened(tmp_path / "live")
    swap(tmp_path / "live", fill(tmp_path / "v2", "two"))
    await catalogue.refresh()
    assert titles(catalogue) == {"clerk": "two"}


async def test_files_may_be_links_through_a_swapped_one_as_in_a_config_map(tmp_path):
    swap(tmp_path / "..data", fill(tmp_path / "..v1"))
    for name in ("_models.yaml", "clerk.yaml"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    catalogue = await opened(tmp_path)
    swap(tmp_path / "..data", fill(tmp_path / "..v2", "two"))
    await catalogue.refresh()
    assert titles(catalogue) == {"clerk": "two"}


@pytest.mark.parametrize("name", ["clerk.yaml", "_models.yaml"])
async def test_a_broken_edit_leaves_the_last_good_revision_and_is_logged_once(folder, name, caplog):
    catalogue = await opened(folder)
    good, text = catalogue.get("clerk"), (folder / name).read_text()
    (folder / name).write_text("a:\n\tb")
    await catalogue.refresh()
    (folder / "other.yaml").write_text("model: {provider: local, model: m}")
    await catalogue.refresh()
    assert catalogue.get("clerk") is good
    assert [(each.file, each.line) for each in catalogue.problems()] == [(name, 2)]
    assert caplog.text.count(f"{name}:2:1: error yaml-syntax") == 1

    (folder / name).write_text(text)
    await catalogue.refresh()
    assert catalogue.problems() == []


async def test_a_file_broken_at_the_start_is_a_503_and_stops_no_other(folder):
    (folder / "bad.yaml").write_text("titel: x")
    catalogue = await opened(folder)
    assert titles(catalogue) == {"clerk": "one"}
    assert refusal(catalogue, "bad").status == 503
    assert "bad.yaml:1:1: error unknown-key" in str(refusal(catalogue, "bad"))

    (folder / "bad.yaml").write_text("title: x")
    await catalogue.refresh()
    assert catalogue.get("bad").spec.title == "x"


async def test_an_editors_files_and_subfolders_are_skipped(folder):
    (folder / ".#clerk.yaml").symlink_to("someone@host.123")
    (folder / ".clerk.yaml.swp").write_bytes(b"\x00\xff")
    (folder / "#clerk.yaml#").write_text("[")
    fill(folder / "old.yaml")
    catalogue = await opened(folder)
    assert (titles(catalogue), catalogue.problems()) == ({"clerk": "one"}, [])


def test_a_file_that_vanishes_once_listed_is_skipped(folder):
    (folder / "4913.yaml").touch()

    def vanishing(name):
        if name == "4913.yaml":
            (folder / name).unlink()
        return True

    assert Folder(folder).scan(vanishing).keys() == {"_models.yaml", "clerk.yaml"}


async def test_a_dangling_link_or_a_pipe_is_reported(folder):
    (folder / "gone.yaml").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.yaml")
    catalogue = await opened(folder)
    assert "doesn't exist" in str(refusal(catalogue, "gone"))
    assert "not a regular file" in str(refusal(catalogue, "pipe"))


async def test_a_folder_that_vanishes_keeps_serving(folder):
    catalogue = await opened(folder)
    shutil.rmtree(folder)
    await catalogue.refresh()
    assert titles(catalogue) == {"clerk": "one"}
    assert "folder can't be read" in catalogue.problems()[0].message

    fill(folder, "two")
    await catalogue.refresh()
    assert (titles(catalogue), catalogue.problems()) == ({"clerk": "two"}, [])
