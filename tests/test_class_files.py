import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovseg_cli.commands.options import read_wanted
from ovseg_cli.core.class_names import clean_names, normalize_class_name
from ovseg_cli.core.errors import OvsegError
from ovseg_cli.detection.queries import Example, Wanted, WantedClass


@pytest.mark.parametrize(
    "content",
    [
        b"cat\nfire engine\n",
        b"\xef\xbb\xbfcat\r\nfire engine",
        b"\n  cat \n\n\tfire   engine\nCat\nfire_engine\n",
        b'"cat",\r"fire\xc2\xa0engine",\r',
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (path := tmp_path / "classes.txt").write_bytes(content)
    assert read_wanted(None, path).labels == ["cat", "fire engine"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "train: ../train\nnc: 2\nnames: ['yak', 'no']\nroboflow: {version: 1}"),
        ("data.yml", "names:\n  10: no  # comment\n  2: yak\n"),
        ("data.txt", "path: a\nnames:\n- yak\n- no\n"),
        ("list.json", '["yak", "no"]'),
        ("list.txt", "['yak',\n 'no']"),
        ("ids.json", '{"no": 2, "yak": 1}'),
        ("config.json", '{"id2label": {"0": "__background__", "1": "yak", "2": "no"}}'),
        ("cvat.json", '[{"name": "yak", "id": 9, "attributes": []}, {"name": "no", "id": 3}]'),
        (
            "coco.json",
            '{"images": [], "categories": [{"id": 0, "name": "all", "supercategory": "none"},'
            '{"id": 1, "name": "yak", "supercategory": "all"}, {"id": 2, "name": "no"}]}',
        ),
        (
            "annotations.xml",
            "<annotations><meta><task><name>t</name><labels><label><name>yak</name><attributes>"
            "<attribute><name>x</name></attribute></attributes></label>"
            "<label><name>no</name></label></labels></task></meta></annotations>",
        ),
        ("column.csv", "\ufeffClass name\r\nyak\r\n\r\nno\r\n"),
        ("column.txt", "Classes:\nyak\nno\n"),
        ("table.csv", "Herd, 2026;;\n;;\nid;Name;Category\n1;yak;animal\n2;no;word\n"),
        ("table.txt", "#\tlabel\n1\tyak\n2\tno\n"),
        ("other-heading.csv", "Nr,Tier\n1,yak\n2,no\n"),
        ("no-heading.csv", "yak,0\nno,1\n"),
        ("row.txt", "yak, no"),
        ("numbered.txt", "0 yak\n1 no\n"),
        ("numbered.names", "12. no\n3. yak\n"),
        ("trailing.txt", "yak: 1\nno: 2\n"),
        ("bullets.md", "# Classes\n```text\n- yak\n- no\n```\n"),
    ],
)
def test_other_tools_class_lists_are_read_in_their_order(tmp_path, name, text):
    (path := tmp_path / name).write_text(text, encoding="utf-8", newline="")
    assert read_wanted(None, path).labels == ["yak", "no"]


@pytest.mark.parametrize(
    "names", [["18 wheeler", "car"], ["3d printer", "1.5 litre bottle"], ["part 1", "part 2"]]
)
def test_numbers_that_belong_to_names_are_kept(tmp_path, names):
    (path := tmp_path / "classes.txt").write_text("\n".join(names))
    assert read_wanted(None, path).labels == names


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "nc: 3\nnames: [cat, dog]", "nc: 3, but lists 2"),
        ("a.yaml", "names: ['0', '1']", "only numbers"),
        ("a.yaml", "names: [cat", "not valid YAML"),
        ("a.yaml", "train: images", "no list of classes"),
        ("a.json", '["cat",', "not valid JSON"),
        ("a.json", '[{"id": 1}]', "entry 1"),
        ("a.json", '{"classes": ["cat"], "labels": ["dog"]}', "different classes"),
        ("a.csv", "id,name\n", "no class names"),
        ("a.xml", "<a/>", "no <labels>"),
        ("a.xlsx", "PK", "save its sheet as CSV"),
        ("a.csv", "cat,pet\ncow,farm", "which column"),
        ("a.csv", "class,label\ncat,pet", "'class' and 'label'"),
        ("a.csv", "Animal\ncat\ndog", "heading or a class"),
        ("a.txt", "label\nbottle", "heading or a class"),
        ("a.txt", "0 cat\n1 dog\ncow", "line 1"),
        ("a.txt", "2 wheeler\n4 wheeler", "line 1"),
        ("a.pbtxt", "item {\n id: 1\n name: 'cat'\n}", "line 1"),
    ],
)
def test_ambiguous_class_lists_are_rejected_with_the_cause(tmp_path, name, text, message):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(OvsegError, match=message):
        read_wanted(None, path)


def test_typed_lists_join_the_file(tmp_path):
    (path := tmp_path / "classes.txt").write_text('# fruit, pets\n"red, ripe apple"\ndog\n')
    assert read_wanted([" dog,,cat ,", "cow"], path).labels == [
        "dog",
        "cat",
        "cow",
        "red, ripe apple",
    ]


@pytest.mark.parametrize(
    "line", ["cat,dog", '"cat","dog"', "cat; dog", "1\tcat", "0: cat", "- cat"]
)
def test_a_line_that_may_be_more_than_a_name_is_refused(tmp_path, line):
    (path := tmp_path / "classes.txt").write_text(f"cow\n{line}\n")
    with pytest.raises(OvsegError, match="line 2"):
        read_wanted(None, path)


def test_too_many_classes_are_refused():
    with pytest.raises(OvsegError, match="limit"):
        clean_names(map(str, range(10**9)))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_refused_not_misread(tmp_path, encoding):
    (path := tmp_path / "classes.txt").write_bytes("cat\ncafé".encode(encoding))
    with pytest.raises(OvsegError, match="UTF-8"):
        read_wanted(None, path)


@given(st.lists(st.text("abAB_ é", max_size=4)))
def test_cleaning_keeps_each_class_once(entries):
    names = clean_names([*entries, "cat"])
    assert sorted(map(normalize_class_name, names)) == sorted(
        {normalize_class_name(e) for e in [*entries, "cat"]} - {""}
    )
    assert clean_names(names) == names


def test_toml_gives_labels_prompts_examples_and_thresholds(tmp_path):
    (path := tmp_path / "classes.TOML").write_bytes(
        b'\xef\xbb\xbfexclude = ["toy"]\r\n[classes.pet]\r\nprompts = ["cat", "dog"]\r\n'
        b'threshold = 0.2\r\n[classes.cow]\r\n[classes."part 7"]\r\nexamples = "a.png@1,2,3,4"\r\n'
    )
    assert read_wanted(None, path, ["statue"]) == Wanted(
        (
            WantedClass("pet", ("cat", "dog"), (), 0.2),
            WantedClass("cow", ("cow",)),
            WantedClass("part 7", (), (Example(tmp_path / "a.png", (1, 2, 3, 4)),)),
        ),
        ("statue", "toy"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[classes.cat", "not valid TOML"),
        ('classes = ["cat"]', "a table of its own"),
        ('[classes.cat]\nprompt = "tabby"', "the key 'prompt'"),
        ('[classes.cat]\nprompts = "tabby, kitten"', "several phrases"),
        ("[classes.cat]\nprompts = []", "needs a prompt"),
        ("[classes.cat]\nthreshold = 30", "from 0 to 1"),
        ('[classes.cat]\n[classes.pet]\nprompts = ["Cat"]', "is both"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(tmp_path, text, message):
    (path := tmp_path / "classes.toml").write_text(text)
    with pytest.raises(OvsegError, match=message):
        read_wanted(None, path)
