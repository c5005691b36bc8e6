import os
import re

import pytest

from presetd.tools.results import MAX_BYTES

FILES = {"use": "files", "root": "../work"}


@pytest.fixture
async def root(bench):
    await bench.load(FILES)
    return bench.folder.parent / "work"


@pytest.fixture
def outside(root):
    """A neighbour whose name starts like the root's, with links that lead to it."""
    folder = root.with_name("work-other")
    folder.mkdir()
    (folder / "private.txt").write_text("hush")
    (root / "to_folder").symlink_to(folder)
    (root / "to_file").symlink_to("../work-other/private.txt")
    (root / "dangling").symlink_to(folder / "new.txt")
    (root / "loop").symlink_to("loop")
    return folder


async def test_what_is_written_is_listed_read_and_found(bench, root):
    content = "Milk\r\nGrüße\n"
    assert await bench.call("list_files") == "The folder is empty."
    assert (
        await bench.call("write_file", {"path": "a/b.md", "content": content}) == "Wrote 14 bytes to a/b.md."
    )
    assert (root / "a/b.md").read_bytes() == content.encode()
    assert (await bench.call("list_files"), await bench.call("list_files", {"path": "a"})) == ("a/", "a/b.md")
    assert await bench.call("read_file", {"path": "a/b.md"}) == content
    assert await bench.call("search_files", {"query": "GRÜ"}) == "a/b.md:2: Grüße"
    assert await bench.call("search_files", {"query": ".MD"}) == "a/b.md"
    assert await bench.call("search_files", {"query": ".*"}) == "Nothing matches."
    assert [tool.effect for tool in bench.box.loaded(())] == ["read", "read", "read", "write"]


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("list_files", {}),
        ("read_file", {}),
        ("search_files", {"query": "h"}),
        ("write_file", {"content": "x"}),
    ],
)
async def test_no_path_leaves_the_root(bench, outside, name, more):
    paths = ["..", "../work-other/private.txt", "new/../../work-other", str(outside / "private.txt"), "a\0"]
    links = ["to_file", "to_folder", "to_folder/new/a", "to_folder/..", "dangling", "loop/../to_file"]
    for path in paths + links:
        assert "outside the folder" in await bench.error(name, {"path": path, **more}), path
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"private.txt": "hush"}


async def test_listing_and_searching_skip_links_that_lead_out(bench, outside):
    assert await bench.call("list_files") == "loop"
    for query in ("hush", "private", "to_"):
        assert await bench.call("search_files", {"query": query}) == "Nothing matches."


async def test_a_write_follows_a_link_inside_and_keeps_the_mode(bench, root):
    (root / "a").touch(0o600)
    (root / "link").symlink_to("a")
    await bench.call("write_file", {"path": "link", "content": "New"})
    assert ((root / "a").read_text(), (root / "a").stat().st_mode & 0o777) == ("New", 0o600)
    assert await bench.call("list_files") == "a\nlink"


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("read_file", {"path": "none"}, "none: No such file"),
        ("read_file", {"path": "."}, "use list_files"),
        ("read_file", {"path": "pipe"}, "is not a file"),
        ("read_file", {"path": "huge"}, "16 MB"),
        ("read_file", {"path": "a", "start_line": 2}, "ends at line 1"),
        ("list_files", {"path": "a"}, "Not a directory"),
        ("search_files", {"path": "none", "query": "x"}, "No such file"),
        ("write_file", {"path": "", "content": ""}, "is not a file"),
        ("write_file", {"path": "new/", "content": ""}, "is not a file"),
        ("write_file", {"path": "a/b", "content": ""}, "a/b: "),
        ("write_file", {"path": "x" * 300, "content": ""}, "too long"),
        ("write_file", {"path": "a", "content": "", "append": True}, "'append' was unexpected"),
    ],
)
async def test_a_mistake_is_named_without_the_root_and_loses_nothing(bench, root, name, arguments, words):
    (root / "a").write_text("Kept")
    os.mkfifo(root / "pipe")
    with (root / "huge").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    error = await bench.error(name, arguments)
    assert words in error
    assert str(root) not in error
    assert ((root / "a").read_text(), await bench.call("list_files")) == ("Kept", "a\nhuge\npipe")


@pytest.mark.parametrize(
    ("data", "text"), [(b"\xef\xbb\xbfHi", "Hi"), (b"\x89PNG\0", "[Binary data, not shown: 5 bytes.]")]
)
async def test_a_file_is_text_or_is_described(bench, root, data, text):
    (root / "a").write_bytes(data)
    assert await bench.call("read_file", {"path": "a"}) == text


async def test_a_long_file_is_read_in_pages_with_nothing_lost(bench, root):
    content = "".join(f"This is line {number}.\n" for number in range(7000))
    (root / "a").write_text(content)
    pages, line = [], "1"
    while line:
        text = await bench.call("read_file", {"path": "a", "start_line": int(line)})
        page, line = re.fullmatch(r"(.*?)(?:\[Cut: .* start_line (\d+)\.\])?", text, re.DOTALL).groups()
        pages.append(page)
    assert (len(pages), "".join(pages)) == (3, content)


async def test_long_lists_end_in_a_marker(bench, root):
    for number in range(1001):
        (root / f"n{number}").touch()
    for name, arguments, count in (("list_files", {}, 1000), ("search_files", {"query": "n"}, 100)):
        *lines, marker = (await bench.call(name, arguments)).split("\n")
        assert (len(lines), marker[:4]) == (count, "[Cut")


async def test_read_only_has_no_write_and_makes_no_folder(bench):
    box = await bench.load(FILES | {"readOnly": True})
    assert "does not exist" in box.notes[0]
    (bench.folder.parent / "work").mkdir()
    await bench.load(FILES | {"readOnly": True})
    assert bench.offered() == ["list_files", "read_file", "search_files"]


@pytest.mark.parametrize(
    ("place", "holds"),
    [(".", "the presets"), ("..", "the presets"), ("up", "the presets"), ("../state", ".db")],
)
async def test_a_root_that_holds_private_files_is_a_problem(bench, place, holds):
    (bench.folder / "up").symlink_to("..")
    assert f"{holds}, which the model must not reach" in bench.problem(FILES | {"root": place})


async def test_a_root_that_holds_the_target_of_dot_env_is_a_problem(bench):
    (bench.folder.parent / ".env").symlink_to("work/settings")
    assert "`root` holds .env" in bench.problem(FILES)
