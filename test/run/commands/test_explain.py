"""`pleat explain` tells the truth, and tells the same as text and as a page."""

import html
import json
import os
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PROGRAM = Path(__file__).with_name("explained.mlir")
MACHINE = ["--cpu=znver3", "--threads=2"]
MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>&amp;"
HOSTILE = f"""// {MARKUP} --></td></table> Привет
func.func @"{MARKUP.replace('"', "")}"(%v: vector<4xf32>) -> vector<4xf32> {{
  %r = vector.shuffle %v, %v [1, 0, 3, 3] : vector<4xf32>, vector<4xf32>
  return %r : vector<4xf32>
}}"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def explained(build, tmp_path_factory):
    """The text, the IR after scheduling, and the page."""
    page = tmp_path_factory.mktemp("explain") / "report.html"
    command = [build / "bin" / "pleat", "explain", PROGRAM.name, *MACHINE]
    options = {"cwd": PROGRAM.parent, "text": True, "capture_output": True, "check": True}
    text = subprocess.run([*command, "--print-after=schedule"], **options)
    assert subprocess.run([*command, "-o", page], **options).stdout == ""
    return text.stdout, text.stderr, page


def paragraph(text, words):
    (found,) = [part for part in text.split("\n\n") if words in part]
    return found


def test_a_group_lists_its_fused_ops_its_instruction_and_its_real_tile(explained):
    text, ir, _ = explained
    group = paragraph(text, "stage 1: i < 96, j < 48; k < 64")
    assert "stage 2" not in group and "- vfmadd on 8 x f32" in group
    assert re.findall(r"explained.mlir:(\d+):\d+: (%\w+)", group) == [
        ("6", "%wt"),
        ("8", "%zeros"),
        ("9", "%product"),
        ("11", "%size"),
    ]
    assert "s0 = addf(s0, mulf(A[64*i + k], B[64*j + k]))" in group
    rows, columns = json.loads(group.split("  plan\n")[1])["plan"]["tile"]
    carried = [line.count("vector<8xf32>") for line in ir.splitlines() if "iter_args" in line]
    assert rows * columns // 8 in carried


def test_the_printed_plans_make_a_file_of_plans(explained, pleat, tmp_path):
    entries = re.findall(r"^  plan\n(.*?)\n\n", explained[0], re.M | re.S)
    assert len(entries) == 3
    (tmp_path / "plans.json").write_text(f'{{"version": 1, "plans": [{",".join(entries)}]}}')
    again = pleat("explain", PROGRAM, *MACHINE, "--plans=plans.json")
    assert again.stderr == "" and all(entry in again.stdout for entry in entries)


def test_the_stages_under_shared_loops_are_one_group(explained):
    group = paragraph(explained[0], "- exp on 32 x f32")
    assert group.count("%shares = linalg.softmax") == group.count("  stage ") > 1


def products(sizes):
    """A function that multiplies a square matrix of each size, each in a group of its own."""
    types = [f"memref<{size}x{size}xf32>" for size in sizes]
    arguments = ", ".join(f"%a{n}: {type}, %c{n}: {type}" for n, type in enumerate(types))
    lines = [
        f"linalg.matmul ins(%a{n}, %a{n} : {type}, {type}) outs(%c{n} : {type})"
        for n, type in enumerate(types)
    ]
    return f"func.func @f({arguments}) {{\n" + "\n".join(lines) + "\nreturn }"


def test_equal_groups_are_folded_and_ranked_by_their_sum(explain, pleat):
    source = products([32, 80, 64, 64, 64, 64])
    groups = explain(source)["groups"]
    lines = [[int(op["place"].split(":")[1]) for op in group["copies"]] for group in groups]
    assert lines == [[4, 5, 6, 7], [3], [2]]
    assert sum(group["share"] for group in groups) == pytest.approx(1)
    text = pleat("explain", "-", input=source).stdout
    assert text.startswith("3 fusion groups, by estimated cost\n")
    assert "fusion group 1 (4 copies)\n  also at 5:1, 6:1, 7:1\n" in text


def test_the_cost_counts_the_trips_of_loops_and_calls(explain):
    once = products([32, 64])
    looped = once.replace("linalg.matmul", "affine.for %i = 0 to 100 { linalg.matmul", 1)
    looped = looped.replace("\nlinalg", "}\nlinalg")
    types = "memref<32x32xf32>", "memref<64x64xf32>"
    call = f"call @f(%a, %a, %b, %b) : ({types[0]}, {types[0]}, {types[1]}, {types[1]}) -> ()\n"
    called = looped.replace("@f", "private @f")
    called += f"func.func @g(%a: {types[0]}, %b: {types[1]}) {{\n{call * 3}return }}"
    large, small = (group["cycles"] for group in explain(once)["groups"])
    cycles = [group["cycles"] for group in explain(called)["groups"]]
    assert cycles == pytest.approx([300 * small, 3 * large])


def test_a_long_report_is_cut_short(pleat):
    source = products(range(9, 39))
    short, whole = (pleat("explain", "-", *more, input=source).stdout for more in [[], ["--all"]])
    assert short.count("\n") < 400 < whole.count("\n")
    assert "10 more groups (--all)" in short and "(--all)" not in whole
    assert "\nfusion group 30\n" in whole and "\nfusion group 1\n" in short


def test_what_stays_scalar_has_its_reason(explained):
    reasons = re.findall(r"explained.mlir:(\d+):.*: stays scalar: (.*)", explained[0])
    assert [line for line, _ in reasons] == ["32", "42", "47"]
    for (_, reason), cause in zip(reasons, ["writes out", "i128", "'vector.print'"], strict=True):
        assert cause in reason


def test_a_scan_of_many_rows_does_not_stay_scalar(pleat):
    text = pleat("explain", ROOT / "benchmarks/kernels/layers/running_sum.mlir", *MACHINE).stdout
    assert "stays scalar" not in text and "- a scan of" in text
    assert re.findall(r"(%\w+) = scf.for", paragraph(text, "stage 1")) == ["%y", "%row"]


def test_strict_order_is_named_as_a_reason(pleat):
    assert "stays scalar" not in pleat("explain", ROOT / "examples/dot.mlir").stdout
    strict = pleat("explain", ROOT / "examples/dot.mlir", "--strict-fp").stdout
    assert "%sum = linalg.dot: stays scalar: --strict-fp keeps the order" in strict


def test_a_layout_holds_every_element(explained):
    layout = paragraph(explained[0], "%squares = arith.mulf")
    assert layout.startswith("vector<3x4xf32> in ")
    lanes = " ".join(re.findall(r"\[(.*)\]", layout)).split()
    assert set(lanes) - {"."} == set(map(str, range(12)))


def test_a_scalable_layout_is_drawn_for_a_vscale_of_one(pleat):
    source = """func.func private @f(%v: vector<[3]x2xf32>) -> vector<[3]x2xf32> {
      %squares = arith.mulf %v, %v : vector<[3]x2xf32>
      return %squares : vector<[3]x2xf32> }
    func.func @g(%m: memref<?x2xf32>, %i: index, %pad: f32) {
      %v = vector.transfer_read %m[%i, %i], %pad : memref<?x2xf32>, vector<[3]x2xf32>
      %r = call @f(%v) : (vector<[3]x2xf32>) -> vector<[3]x2xf32>
      vector.transfer_write %r, %m[%i, %i] : vector<[3]x2xf32>, memref<?x2xf32>
      return }"""
    text = pleat("explain", "-", "--target=aarch64-sve", input=source).stdout
    layout = paragraph(text, "%squares = arith.mulf")
    assert layout.startswith("vector<[3]x2xf32> in 2 lines of 4 x vscale lanes")
    assert re.findall(r"^ +\[(.*)\]", layout, re.M) == ["0 2 4 .", "1 3 5 ."]


def test_a_product_in_matrix_tiles_says_so(pleat):
    layer = PROGRAM.read_text().split("func.func @softmax")[0]
    done = pleat("explain", "-", "--target=aarch64-sme", "--print-after=llvm", input=layer)
    assert "mopa" in done.stderr and "fmopa on tiles" in done.stdout


def test_the_page_tells_what_the_text_does(explained):
    text, _, path = explained
    page = Page(path)
    facts = re.findall(r"^ *- (.*)", text, re.M) + re.findall(r"stays scalar: (.*)", text)
    facts += re.findall(r"^vector<.*", text, re.M) + re.findall(r": (\d+ shuffle.*)", text)
    facts += re.findall(r": (%\w+ = [\w.]+)", text) + PROGRAM.read_text().splitlines()
    assert len(facts) > 60
    assert set(facts) - set(page.texts) == {""}
    drawn = " ".join(page.texts)
    for register in re.findall(r"\[(.*)\]", text):
        assert " ".join(register.split()) in drawn
    ids = {attributes.get("id") for _, attributes in page.tags}
    links = [
        value for _, given in page.tags for key, value in given.items() if key in ("href", "src")
    ]
    assert links and all(link[0] == "#" and link[1:] in ids for link in links)
    assert not re.search(r"url\(|@import", path.read_text())


@pytest.fixture
def hostile(pleat, tmp_path):
    name = "<b>a & 'b'.mlir"
    (tmp_path / name).write_bytes(HOSTILE.encode() + b" // \xff" + "é".encode() * 300)
    pleat("explain", name, "-o", "report.html")
    return tmp_path / "report.html"


def test_names_from_the_source_stay_text(hostile):
    page = Page(hostile)
    tags = [tag for tag, _ in page.tags]
    assert "img" not in tags and tags.count("script") == 1
    assert {"<b>a & 'b'.mlir", *HOSTILE.splitlines()[:2]} <= set(page.texts)


@pytest.mark.parametrize("form", [["--emit-bytecode"], ["--mlir-print-debuginfo"]])
def test_a_program_that_points_elsewhere_is_printed(pleat, build, tmp_path, form):
    command = [build / "bin/pleat-opt", ROOT / "examples/dot.mlir", *form, "-o", tmp_path / "in"]
    subprocess.run(command, check=True)
    pleat("explain", "in", "-o", "report.html")
    page = (tmp_path / "report.html").read_text()
    line = re.search(r'href="#(L\d+)"><small>\d+</small><code>%0 = linalg.dot<', page)[1]
    assert re.search(f'<tr id="{line}">.*linalg.dot ins', page)


def test_a_failure_leaves_the_old_page(pleat, tmp_path):
    (tmp_path / "report.html").write_text("old")
    pleat("explain", "-", "-o", "report.html", input="nonsense", status=1)
    assert (tmp_path / "report.html").read_text() == "old"
    assert "must end in .html" in pleat("explain", PROGRAM, "-o", "report.txt", status=2).stderr


def test_in_a_browser(explained, hostile, tmp_path):
    """One run of the browser has both pages in frames, and leaves what it saw in its own page."""
    (tmp_path / "frames.html").write_text(f"""<meta charset="utf-8">
      <iframe width=1400 height=800 src="{explained[2].as_uri()}"></iframe>
      <iframe src="{hostile.as_uri()}"></iframe><output></output><script>onload = () => {{
        const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
        const shown = () => all("article").filter((each) => each.offsetHeight > 0);
        const box = (id) => page.getElementById(id).getBoundingClientRect();
        const seen = {{
          isBeside: box("source").right <= box("findings").left,
          clipped: all("svg").filter((s) => s.getBBox().width > s.width.baseVal.value).length,
          colors: new Set(all("rect").map((each) => frames[0].getComputedStyle(each).fill)).size,
          title: frames[1].document.title,
          before: shown().length,
        }};
        page.getElementById("L32").click();
        seen.chosen = shown().map((each) => each.textContent);
        page.querySelector("button").click();
        seen.after = shown().length;
        document.querySelector("output").textContent = JSON.stringify(seen);
      }}</script>""")
    command = ["chromium", "--headless", "--disable-gpu", f"--user-data-dir={tmp_path}/profile"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--allow-file-access-from-files", "--dump-dom", tmp_path / "frames.html"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    done = subprocess.run(command, text=True, capture_output=True, timeout=300, check=True)
    seen = json.loads(html.unescape(re.search("<output>(.*)</output>", done.stdout)[1]))
    assert seen["isBeside"] and seen["clipped"] == 0 and seen["colors"] > 3
    assert seen["title"] == "pleat explain <b>a & 'b'.mlir"
    assert seen["before"] == seen["after"] > 6
    assert len(seen["chosen"]) == 1 and "writes out" in seen["chosen"][0]
