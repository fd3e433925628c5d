import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tensorpost_kernels import run
from tensorpost_tensors.dtypes import NUMPY

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=["in process", "remote"])
def where(request):
    return f"--url {request.getfixturevalue('server_url')}" if request.param == "remote" else ""


def negated(tensorpost, source):
    out = json.loads(tensorpost(f"run neg {source} --json"))["outputs"]["out"]
    return -np.array(out["data"]).reshape(out["shape"]), out["dtype"]


def copy_expected_to_results(folder):
    for expected in Path(folder).glob("*/*.expected.bin"):
        shutil.copy(expected, str(expected).replace(".expected", ""))


def test_ops_lists_and_describes(tensorpost, where):
    assert "softmax_with_cross_entropy_grad" in tensorpost(f"ops {where}")
    assert "EXPLICIT SAME VALID" in tensorpost(f"ops paddle.conv2d {where}")
    assert json.loads(tensorpost(f"ops SelectV2 --json {where}"))["name"] == "select_v2"
    assert "Did you mean 'conv2d'" in tensorpost(f"ops conv2 {where}", 2)


@pytest.mark.parametrize(
    ("source", "save"),
    [
        ("x=a.npy", lambda: np.save("a.npy", X)),
        ("a.npy", lambda: np.save("a.npy", np.asfortranarray(X))),
        ("X=a.npy", lambda: np.save("a.npy", X.astype(">f4"))),
        ("a.npz", lambda: np.savez_compressed("a.npz", x=X)),
        ("x=a.npz", lambda: np.savez("a.npz", X)),
        ("x=a.npz:w", lambda: np.savez("a.npz", v=-X, w=X)),
        ("a.safetensors", lambda: safetensors.numpy.save_file({"x": X}, "a.safetensors")),
        ("x=a.bin:fp32:2x3", lambda: X.tofile("a.bin")),
        ("a.bin:2,3:ba:float32", lambda: X.T.tofile("a.bin")),
        ("a.json", lambda: Path("a.json").write_text("[[0.0, 1, 2],\r\n[3, 4, 5e0]]", "utf-8-sig")),
        ("a.json", lambda: Path("a.json").write_text(json.dumps({"Inputs": {"x": X.tolist()}}), "utf-16")),
        ("a.json", lambda: Path("a.json").write_text(json.dumps({"dtype": "f32", "data": X.tolist()}))),
        ("'x=[[0.0,1,2],[3,4,5]]'", lambda: None),
    ],
)
def test_files_read_as_tools_save_them(tensorpost, source, save):
    save()
    np.testing.assert_equal(negated(tensorpost, source), (X, "float32"))


def test_bfloat16_that_numpy_saved_as_void_reads_rightly(tensorpost):
    np.save("a.npy", X.astype(NUMPY["bfloat16"]))
    assert np.load("a.npy").dtype == "V2"
    np.testing.assert_equal(negated(tensorpost, "a.npy"), (X, "bfloat16"))


@pytest.mark.parametrize(
    ("name", "detail"), [("o.npy", ""), ("o.npz", ""), ("o.safetensors", ""), ("o.json", ""), ("o.bin", ":bf16:2x3")]
)
def test_what_is_written_reads_back(tensorpost, where, name, detail):
    np.save("a.npy", X)
    tensorpost(f"run cast a.npy -a out_dtype=bf16 -o {name} {where}")
    np.testing.assert_equal(negated(tensorpost, f"x={name}{detail}"), (X, "bfloat16"))


def test_lists_travel_as_numbered_tensors(tensorpost):
    np.save("a.npy", X)
    tensorpost("run split a.npy -a axis=1 -a sections=1,-1 -o pieces.safetensors")
    np.testing.assert_equal(safetensors.numpy.load_file("pieces.safetensors"), {"out.0": X[:, :1], "out.1": X[:, 1:]})
    tensorpost("run concat x=pieces.safetensors x=a.npy -a axis=-1 -o joined.npy")
    np.testing.assert_equal(np.load("joined.npy"), np.hstack([X, X]))
    tensorpost("verify split a.npy -a axis=1 -a sections=1,-1 -c pieces.safetensors")


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("loaded"),)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run neg objects.npy", "pickles are never loaded"),
        ("run neg objects.npz", "pickles are never loaded"),
        ("run neg pickle.npy", "Pickles are never loaded"),
        ("run neg model.pt", "are never loaded"),
        ("run neg short.npy", "damaged"),
        ("run neg absent.npy", "No such file"),
        ("run neg complex.npy", "complex128"),
        ("run neg a.bin", "needs its dtype and shape"),
        ("run neg a.bin:float64:2x3", "needs 48 bytes, but the file has 24"),
        ("run neg a.bin:float32:2x3:aB8b", "with its padding, needs 64 bytes"),
        ("run neg a.npy a.npy", "one tensor too many"),
        ("run neg x=a.npy x=a.npy", "given twice"),
        ("run neg z=a.npy", "unknown input"),
        ("run softmax a.npy -a axis", "NAME=VALUE"),
        ("run layer_norm a.npy -o o.npy", "can hold one tensor"),
        ("run reorder a.npy -a format=ba -o o.npy", "cannot hold the format"),
        ("run neg a.npy -o o.txt", "must end in"),
        ("verify neg a.npy", "must hold one or more"),
        ("verify neg a.npy -c a.bin:float16", "needs 12 bytes"),
        ("verify neg a.npy -c a.npy --precision accumulate=int8", "precision.accumulate"),
        ("verify .", "no manifest.json"),
        ("verify nowhere", "folder of cases"),
        ("cases neg --out .", "not empty"),
        ("cases neg --format coo --out new", "cannot hold sparse"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(tensorpost, line, message):
    np.save("a.npy", X)
    np.save("complex.npy", X * np.complex128(1j))
    X.tofile("a.bin")
    Path("model.pt").write_bytes(pickle.dumps(Bomb()))
    np.save("objects.npy", np.array([Bomb()]))
    np.savez("objects.npz", x=np.array([Bomb()]))
    Path("pickle.npy").write_bytes(pickle.dumps(Bomb()))
    Path("short.npy").write_bytes(Path("a.npy").read_bytes()[:-3])
    assert message in tensorpost(line, 2)
    assert not any(Path(name).exists() for name in ["loaded", "o.npy", "o.txt", "new"])


def test_verify_judges_files(tensorpost, where):
    np.save("a.npy", X)
    (-X).tofile("right.bin")
    np.save("wide.npy", -X.astype(np.float64))
    assert "Passed" in tensorpost(f"verify neg a.npy -c right.bin {where}")
    assert "a constant factor of -1" in tensorpost(f"verify neg a.npy -c out=a.npy {where}", 1)
    assert "wrong dtype" in json.loads(tensorpost(f"verify neg a.npy -c wide.npy --json {where}", 1))["explanation"]
    assert "zeros would pass" in tensorpost(f"verify neg a.npy -c a.npy --atol 100 {where}")


def test_dirty_padding_fails_unless_waived(tensorpost):
    np.save("a.npy", X)
    np.cos(run("reorder", {"x": X}, {"format": "aB4b"})["out"].data).tofile("out.bin")
    assert "dirty padding: 2" in tensorpost("verify cos a.npy -c out.bin:aB4b", 1)
    tensorpost("verify cos a.npy -c out.bin:aB4b --allow-dirty-padding")


@pytest.mark.parametrize("options", ["split", "layer_norm --output y", "conv2d --format nChw8c --dtype bf16 --vary ''"])
def test_a_folder_passes_only_with_every_result_right(tensorpost, where, options):
    tensorpost(f"cases {options} --count 4 --out cases {where}")
    assert "4 of 4 cases failed" in tensorpost(f"verify cases {where}", 1)
    copy_expected_to_results("cases")
    assert "All 4 cases passed" in tensorpost(f"verify cases {where}")
    first, second = (max(Path("cases", number).glob("*.expected.bin")) for number in ("000", "001"))
    Path(str(first).replace(".expected", "")).unlink()
    Path(str(second).replace(".expected", "")).write_bytes(b"odd")
    verdicts = json.loads(tensorpost(f"verify cases --json {where}", 1))["cases"]
    assert [verdict["passed"] for verdict in verdicts] == [False, False, True, True]
    assert "missing" in verdicts[0]["explanation"] and "the file has 3" in verdicts[1]["explanation"]


def test_the_text_manifest_has_every_attribute_and_tensor(tensorpost):
    tensorpost("cases fc --shape 2x3 --shape w=3x4 --vary '' --count 1 --out cases")
    lines = Path("cases/manifest.txt").read_text().splitlines()
    assert lines[1:] == [
        "attr in_num_col_dims 1 1",
        'attr activation_type 1 ""',
        "attr padding_weights 1 0",
        "input input 000/input.bin float32 ND 2 2 3",
        "input w 000/w.bin float32 ND 2 3 4",
        "output out 000/out.bin float32 ND 2 2 4",
        "end",
    ]


def test_an_error_case_passes_only_if_it_is_marked_refused(tensorpost):
    tensorpost("cases softmax --errors --count 8 --out cases")
    copy_expected_to_results("cases")
    assert "007/refused" in tensorpost("verify cases", 1)
    Path("cases/007/refused").touch()
    tensorpost("verify cases")


@pytest.mark.parametrize("cases", [[], [{}], [{"name": "a", "op": "neg", "attrs": {}, "inputs": {}, "outputs": {}}]])
def test_a_manifest_with_nothing_to_judge_is_bad_input(tensorpost, cases):
    Path("manifest.json").write_text(json.dumps({"version": 1, "cases": cases}))
    assert "not a manifest" in tensorpost("verify .", 2)


def test_the_report_stands_alone_and_keeps_names_as_text(tensorpost, where):
    tensorpost("cases neg --shape 8x21 --count 2 --dtype float32 --out cases")
    copy_expected_to_results("cases")
    result = np.fromfile("cases/000/out.bin", np.float32).reshape(8, 21)
    result[:, 16:] = 0
    result.tofile("cases/000/out.bin")
    manifest = Path("cases/manifest.json")
    manifest.write_text(manifest.read_text().replace("neg-000", "<script>[/bold]"))
    assert "<script>[/bold]" in tensorpost(f"verify cases --report report.html {where}", 1)
    page = Path("report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "://" not in page
    assert "only the last 5 columns" in page and "histogram of errors" in page
    assert page.count('class="failed" x="16" y=') == 8


def test_once_results_are_cleared_a_kernel_that_writes_nothing_no_longer_passes(tensorpost):
    tensorpost("cases neg --count 2 --dtype float32 --out cases")
    copy_expected_to_results("cases")
    assert "All 2 cases passed" in tensorpost("verify cases")
    assert "Deleted 2 results" in tensorpost("cases --clear cases")
    assert "All 2 cases passed" not in tensorpost("verify cases", 1)
