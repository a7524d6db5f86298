"""What users do with one small quantized model: feed it, generate, and start it again."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tokenizers import pre_tokenizers

import pleat as package
from llm.tiny_models import VOCABULARY, logits_of, make_model, make_tokenizer, write_gguf
from pleat.llm import ContextError, ModelError
from pleat.llm._pretrained import _read_tokenizer
from pleat.llm._sampling import Sampler

TOKENS = np.random.default_rng(0).integers(3, VOCABULARY, 450).tolist()
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{ 2 }} é"}]


@pytest.fixture(scope="module")
def tiny(python_package, tmp_path_factory):
    original = make_model("llama")
    path = write_gguf(tmp_path_factory.mktemp("tiny") / "a model.gguf", original, ["Q4_0", "Q8_0"])
    package.llm.load(path, progress=False)
    return SimpleNamespace(path=path, original=original)


def assert_close(actual, expected):
    """Rounding to bytes makes small differences larger."""
    assert_allclose(actual, expected, atol=0.06 * np.abs(expected).max())


def test_sequences_of_any_lengths_share_calls_and_can_be_cut_back(tiny):
    model = package.llm.load(tiny.path, sequences=3)
    texts = {0: TOKENS, 2: TOKENS[::-1], 1: TOKENS[100:]}
    expected = {n: logits_of(tiny.original, tokens) for n, tokens in texts.items()}
    for counts in {0: 410, 2: 1, 1: 30}, {2: 1, 0: 1, 1: 1}, {1: 200, 2: 3}:
        starts = model.lengths
        logits = model.feed_many({n: texts[n][starts[n] :][:count] for n, count in counts.items()})
        for n in counts:
            assert_close(logits[n], expected[n][model.lengths[n] - 1])
    assert model.lengths == (411, 231, 5)
    model.reset(64)
    first = model.feed(np.array(TOKENS[64:65]))
    assert first.shape == (VOCABULARY,) and first.dtype == np.float32
    assert_close(first, expected[0][64])
    model.feed([5, 6, 7])
    model.reset(64)
    assert_array_equal(model.feed(TOKENS[64:65]), first)


def test_a_bad_feed_changes_nothing(tiny):
    model = package.llm.load(tiny.path, context=8)
    model.feed(TOKENS[:6])
    for tokens, kind, message in [
        (TOKENS[:3], ContextError, "context of 8 tokens is full: the sequence has 6, and 3"),
        ([], ValueError, "no tokens"),
        ([4, VOCABULARY], ValueError, "no token 300"),
        ([-1], ValueError, "no token -1"),
        ([1.5], TypeError, "integer"),
    ]:
        with pytest.raises(kind, match=message):
            model.feed(tokens)
    with pytest.raises(ValueError, match="6 tokens back to 7"):
        model.reset(7)
    with pytest.raises(ValueError, match="no sequence 1"):
        model.feed([1], sequence=1)
    assert_close(model.feed(TOKENS[6:8]), logits_of(tiny.original, TOKENS[:8])[-1])
    with pytest.raises(ContextError):
        list(model.generate("a", max_tokens=None))


def test_text_is_tokenized_as_transformers_does_and_streams_whole_characters(tiny):
    model, tokenizer = package.llm.load(tiny.path), make_tokenizer()
    chat = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True, return_dict=False)
    assert model.encode(MESSAGES) == chat
    tokens = model.encode("JSON  é 12")
    assert tokens == tokenizer.encode("JSON  é 12")
    text, made = "".join(model.generate("JSON  é 12", max_tokens=40)), []
    model.reset()
    while len(made) < 40 and (token := model.feed(made[-1:] or tokens).argmax()) != 2:
        made.append(token)
    assert text.rstrip("\ufffd") == tokenizer.decode(made, skip_special_tokens=True).rstrip(
        "\ufffd"
    )
    drawn = ["".join(model.generate(MESSAGES, max_tokens=20, seed=seed)) for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]
    assert "unknown" not in "".join(model.generate("unknown \ufffd", max_tokens=9))


def test_a_folders_tokenizer_splits_words_as_its_file_says(tmp_path):
    backend = make_tokenizer().backend_tokenizer
    steps = [pre_tokenizers.Split("p", "isolated"), backend.pre_tokenizer]
    backend.pre_tokenizer = pre_tokenizers.Sequence(steps)
    backend.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    assert _read_tokenizer(tmp_path).encode("complex") == backend.encode("complex").ids
    assert backend.encode("complex").ids != make_tokenizer().encode("complex")


@pytest.mark.parametrize(
    ("options", "chances"),
    [
        ((None, None, None), [0, 1, 0, 0]),
        ((1, None, None), [0.15, 0.5, 0.05, 0.3]),
        ((0.5, None, None), [0.0225, 0.25, 0.0025, 0.09]),
        ((None, 2, None), [0, 0.5, 0, 0.3]),
        ((1, None, 0.81), [0.15, 0.5, 0, 0.3]),
        ((1, 3, 0.81), [0, 0.5, 0, 0.3]),
        ((1, 9, 0), [0, 1, 0, 0]),
        ((1e-320, None, 1), [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_with_their_chances(options, chances):
    sampler = Sampler(*options, seed=None if options[:2] == (None, None) else 0)
    logits = np.log(np.float32([0.15, 0.5, 0.05, 0.3])) + 80
    counts = Counter(sampler.draw(logits) for _ in range(3000))
    assert set(counts) == set(np.flatnonzero(chances))
    assert_allclose(
        [counts[n] / 3000 for n in range(4)], np.divide(chances, sum(chances)), atol=0.03
    )


def test_a_warm_start_imports_no_framework_and_its_steps_allocate_nothing(tiny, build, tmp_path):
    (tmp_path / "count.c").write_text(
        """#include <dlfcn.h>
        #include <string.h>
        void *__libc_malloc(size_t);
        long count;
        void *malloc(size_t bytes) {
          static _Thread_local int isInside;
          Dl_info caller;
          if (!isInside++ && dladdr(__builtin_return_address(0), &caller))
            count += strstr(caller.dli_fname, "/fd/") != 0;
          --isInside;
          return __libc_malloc(bytes);
        }"""
    )
    counter = tmp_path / "count.so"
    command = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-ftls-model=initial-exec"]
    subprocess.run([*command, tmp_path / "count.c", "-o", counter], check=True)
    script = f"""if True:
        import ctypes, sys, pleat
        model = pleat.llm.load({str(tiny.path)!r})
        assert "".join(model.generate({MESSAGES!r}, max_tokens=9))
        assert not {{"torch", "transformers", "gguf"}} & sys.modules.keys()
        model.reset()
        model.feed([5] * 64), model.feed([6]), model.feed([7]), model.reset(65)
        count = ctypes.c_long.in_dll(ctypes.CDLL(None), "count")
        before = count.value
        model.feed([8])
        assert count.value == before > 0
        assert any("model.so.weights" in line for line in open("/proc/self/maps"))"""
    environment = os.environ | {"LD_PRELOAD": str(counter)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_command_streams_a_reply_or_a_continuation(tiny, pleat):
    model = package.llm.load(tiny.path)
    words = ["generate", tiny.path, "--max-tokens=12"]
    reply = pleat(*words, "--system", "Be brief.", "--prompt", "-", input="\ufeff{{ 2 }} é")
    expected = "".join(model.generate(MESSAGES, max_tokens=12))
    assert (reply.stdout.splitlines(), reply.stderr) == ((expected + "\n").splitlines(), "")
    drawn = "".join(model.generate("JSON", max_tokens=12, top_k=5, seed=3)) + "\n"
    done = pleat(*words, "--raw", "--prompt=JSON", "--top-k=5", "--seed=3")
    assert done.stdout.splitlines() == drawn.splitlines()
    full = pleat(*words, "--prompt=JSON", "--context=3", status=1)
    assert full.stderr.startswith("error: the context of 3 tokens is full")
    assert "--top-p" in pleat("generate", "--help").stdout


def test_a_damaged_entry_is_made_anew_and_a_changed_file_is_another_model(tiny, tmp_path, capsys):
    path, cache = shutil.copy(tiny.path, tmp_path / "model.gguf"), tmp_path / "cache"
    expected = package.llm.load(path, cache=cache).feed(TOKENS[:9])
    assert "[4/4" in capsys.readouterr().err
    [entry] = cache.iterdir()
    for name in "model.so", "model.so.weights", "tokenizer.json", "model.json", "embeddings":
        whole = (entry / name).read_bytes()
        (entry / name).unlink()
        (entry / name).write_bytes(whole[:-1])
        assert package.llm._store.read(entry, None) is None
        (entry / name).write_bytes(whole)
    (entry / "embeddings").write_bytes(bytes(len(whole)))
    with pytest.raises(package.WeightsError, match="was damaged"):
        package.llm.load(path, cache=cache).feed(TOKENS[:9])
    assert_array_equal(package.llm.load(path, cache=cache).feed(TOKENS[:9]), expected)
    other = make_model("llama", initializer_range=0.1)
    write_gguf(path, other, ["Q4_0", "Q8_0"])
    assert_close(
        package.llm.load(path, cache=cache).feed(TOKENS[:9]), logits_of(other, TOKENS[:9])[-1]
    )


def test_a_bad_file_gets_a_message_that_names_the_cause(tiny, tmp_path):
    whole, path = tiny.path.read_bytes(), tmp_path / "bad.gguf"

    def check(message, **options):
        with pytest.raises(ModelError, match=message):
            package.llm.load(path, cache=tmp_path / "cache", progress=False, **options)
        assert not list(tmp_path.glob("cache/*"))

    check("No such file")
    for size in 0, 3, 20, 900, len(whole) // 2, len(whole) - 40:
        path.write_bytes(whole[:size])
        check("cut short" if size > 3 else "no GGUF file")
    check("only a folder can be quantized", quantize="q4_0")
    count = whole.index(b"tokenizer.ggml.token_type") + 25 + 8
    path.write_bytes(whole[:count] + b"\xff" * 8 + whole[count + 8 :])
    check("damaged")
    kind = whole.index(b"token_embd.weight") + 17 + 4 + 16
    path.write_bytes(whole[:kind] + b"\xf0" + whole[kind + 1 :])
    check("unknown format")
    path.write_bytes(whole.replace(b"blk.1.ffn_up", b"blk.1.ffn_no"))
    check("no use for the tensor 'blk.1.ffn_no.weight'")
    model = make_model("llama", hidden_size=256, intermediate_size=256)
    write_gguf(path, model, ["TQ1_0"])
    check("TQ1_0, which is not built in")
    write_gguf(path, model, ["F16"], architecture="alpaca")
    check("architecture 'alpaca'")
    write_gguf(path, model, ["F16"], lambda writer: writer.add_clamp_kqv(8.0))
    check("sets 'llama.attention.clamp_kqv'")
