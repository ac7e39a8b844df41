import base64
import html
import json
import string
from contextlib import closing
from itertools import pairwise
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect
from msgspec.structs import replace

from evalrun.core import secrets
from evalrun.core.calls import Answer, Step, ToolCall
from evalrun.core.codec import encode
from evalrun.core.errors import Place, TargetError, UsageError
from evalrun.core.results import CaseInfo, CaseInput, Result, Run, SuiteInfo
from evalrun.core.secrets import MASK, MaskedStream, encode_masked, mask, mask_message
from evalrun.core.text import shorten
from evalrun.store import RunWriter
from tests.support.evalfiles import questions
from tests.support.keys import vendor_keys

KEY = "Vt7Rw2Lm9Xc4/Hb+8Kd3Np6Zs1Gf5Jy0=="
ENCODINGS = {
    "plain": str,
    "url": quote,
    "whole url": lambda text: quote(text, safe=""),
    "form": quote_plus,
    "url twice": lambda text: quote(quote(text, safe="")),
    "json": lambda text: json.dumps(text)[1:-1],
    "json twice": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "php": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "dotnet": lambda text: text.replace("+", "\\u002B"),
    "html": html.escape,
    "html numbers": lambda text: "".join(c if c.isalnum() else f"&#{ord(c)};" for c in text),
    "repr": lambda text: repr(text + "'\"")[1:-4],
    "bytes": lambda text: repr(text.encode() + b"'\"")[2:-4],
}
_LETTERS = string.ascii_letters + string.digits + string.punctuation + " é€"
keys = st.text(_LETTERS, min_size=4, max_size=40).map(lambda text: f"x9{text}7Q")


@given(keys)
def test_a_key_is_masked_however_it_is_escaped(key):
    secrets.forget()
    secrets.remember([key])
    for name, encoded in ENCODINGS.items():
        assert mask(f"<{encoded(key)}>") == f"<{MASK}>", name


_RUNS = st.text(string.ascii_letters + string.digits, min_size=1, max_size=14)
_FORMS = [
    *ENCODINGS.values(),
    str.upper,
    lambda text: text.encode().hex(),
    lambda text: base64.b64encode(text.encode()).decode(),
]


@settings(max_examples=150)
@given(st.lists(_RUNS, min_size=1, max_size=3), st.sampled_from('-_/"\\\xe9'), st.text(max_size=3))
def test_the_quick_search_misses_no_secret_that_would_be_masked(runs, joint, around):
    secrets.forget()
    secrets.remember([KEY, key := joint.join(runs)])
    for form in _FORMS:
        for text in (form(key), f"{around}key={form(key)} {around}"):
            assert mask(text) == text or secrets.may_hold_secret(encode(Answer(text=text))), text


@pytest.mark.parametrize("run", range(8, 19))
def test_the_quick_search_finds_a_key_whatever_its_longest_run_of_letters(run):
    secrets.remember([key := f"x9-{'Vt7Rw2Lm9Xc4Hb8Kd3Np'[:run]}-7Q"])
    assert json.loads(encode_masked(Answer(text=f"a {key} b"))) == {"text": f"a {MASK} b"}


@given(keys, st.binary(max_size=7), st.binary(max_size=7), st.sampled_from([b"+/", b"-_"]))
def test_a_key_is_masked_in_base64_at_any_alignment(key, before, after, alphabet):
    secrets.forget()
    secrets.remember([key])
    head, found, tail = mask(
        base64.b64encode(before + key.encode() + after, alphabet).decode()
    ).partition(MASK)
    assert found
    assert len(head) <= len(before) * 4 / 3 + 1 and len(tail) <= len(after) * 4 / 3 + 3


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [
        ("APP_ENV", "production", None),
        ("REGION", "us-east-1", None),
        ("LLM", "claude-sonnet-4-20250514", None),
        ("DEPLOYED", "Qwen/Qwen2.5-0.5B-Instruct", None),
        ("TEAM", "ASIA-PACIFIC-SUPPORT-DESK", None),
        ("BRAND", "PostgreSQL", None),
        ("GREETING", "Hello from Zürich, order 1234567", None),
        ("SORT_KEY", "customer_id", None),
        ("MAX_TOKENS", "100000", None),
        ("EOS_TOKEN", "<|im_end|>", None),
        ("AUTH_MODE", "production", None),
        ("OPENAI_API_KEY", "ollama", None),
        ("DB_PASSWORD", "postgres", None),
        ("SIGNING_KEY", "/etc/signing.pem", None),
        ("DOCS", "https://example.com/getting-started/installation", None),
        ("API_KEY", "a9X2z", "a9X2z"),
        ("DB_PASSWORD", "hunter2", "hunter2"),
        ("DB_PASSWORD", "correct horse battery", "correct horse battery"),
        ("SECRET_KEY_BASE", "0f3a9c77d1e24b58", "0f3a9c77d1e24b58"),
        ("ANYTHING", "Hq81ZnT4vB0x", "Hq81ZnT4vB0x"),
        ("ANYTHING", "my-made-up-token", "my-made-up-token"),
        ("API_KEYS", "Hq81ZnT4vB0x,Lp03MmW7cc9A", "Lp03MmW7cc9A"),
        ("DATABASE_URL", "postgres://app:p%40ss9Zk@db/main", "p@ss9Zk"),
        ("HOOK", "https://example.com/hook/Hq81ZnT4vB0xLp03", "Hq81ZnT4vB0xLp03"),
        ("SQL", "Server=db;User=app;Password=Tr0ub4d;", "Tr0ub4d"),
    ],
)
def test_only_secrets_are_taken_from_a_dotenv_file(name, value, hidden):
    secrets.remember_variables({name: value}, private=True)
    if hidden:
        assert mask(f"it is {hidden}.") == f"it is {MASK}."
    else:
        assert mask(value) == mask_message(value) == value


def test_a_password_that_is_a_word_is_masked_only_where_it_is_a_password():
    secrets.remember(["sunshine", "1234"])
    assert mask("sunshine for 1234 days") == "sunshine for 1234 days"
    assert mask("Bearer 1234, db://app:sunshine@db") == f"Bearer {MASK}, db://app:{MASK}@db"
    assert mask_message("bad key sunshine at 12345") == f"bad key {MASK} at 12345"


def test_no_cut_leaves_a_part_of_a_key():
    secrets.remember([KEY])
    for padding in range(60):
        assert KEY[:2] not in shorten("." * padding + KEY + "." * 60, 50)
    assert str(TargetError(f"got {KEY[:14]}...")) == f"got {MASK}..."


@pytest.mark.parametrize(
    "key",
    [
        KEY,
        "sk-proj-Hq81ZnT4_vB0xK7-mP2wR9sL5dF3gJ6yCe",
        "7f3a9c71-d1e2-4b58-9c0d-5e8f2a6b41d7",
        "k#2v!9x$q7^m(4z)r8*t&1w%5y=n3_b6+c0@d-e",
    ],
)
def test_no_part_of_a_key_is_stored_wherever_it_starts_and_stands(key):
    secrets.remember([key])
    for start in range(3, len(key) - 15):
        for padding in range(8):
            answer = Answer(text=f"{' ' * padding}{key[start : start + 16]}...")
            stored = json.loads(encode_masked(answer))["text"]
            assert MASK in stored and len(stored.replace(MASK, "").strip(" .")) <= 4, answer
            assert secrets.holds_secret(answer) and mask(answer.text) == stored


@given(st.integers(0, len(KEY) - 12), st.text(max_size=9), st.text(max_size=9))
def test_twelve_characters_of_a_key_are_masked_in_an_answer_and_ten_in_a_message(at, before, after):
    secrets.remember([KEY])
    twelve, ten = KEY[at : at + 12], KEY[at : at + 10]
    if not secrets.is_ordinary(twelve):
        assert twelve.encode() not in encode_masked(Answer(text=before + twelve + after))
    if not secrets.is_ordinary(ten):
        assert ten not in mask_message(before + ten + after)


def test_an_answer_keeps_the_words_of_a_key_and_an_id_of_its_account():
    secrets.remember(["django-insecure-Hq81ZnT4vB0x", "sk_test_51Lp03Mm7cW9xQ2dRtVt7Rw2Lm9Xc4Hb8K"])
    answer = Answer(text="Charge ch_3Zk8Yb7cW9xQ2dRt0aB used a django-insecure key.")
    assert not secrets.holds_secret(answer)
    assert json.loads(encode_masked(answer))["text"] == answer.text


def test_a_key_that_the_app_cut_reaches_no_file_and_no_report(project):
    project.write(".env", f"SERVICE_TOKEN={KEY}")
    project.write("app.py", "import os\ndef answer(text): return os.environ['SERVICE_TOKEN'][4:]")
    project.evalfile(questions(1, {"provider": "python", "function": "app.py:answer"}))
    ran = project.run("check", "--html", "report.html")
    assert ran.code == 1 and MASK in ran.out and KEY[12:24] not in ran.out
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if KEY[16:28].encode() in path.read_bytes()] == [".env"]


@given(st.lists(st.integers(1, 40_000), min_size=1), st.sampled_from([0, 65_530, 131_060]))
def test_a_stream_is_masked_wherever_it_is_split(sizes, padding):
    secrets.remember([KEY])
    data = b"." * padding + f"é {KEY}\n{KEY}".encode() + b"\xff"
    cuts = sorted({0, len(data), *(max(0, len(data) - size % 80) for size in sizes), *sizes})
    stream = MaskedStream()
    pieces = [stream.feed(data[a:b]) for a, b in pairwise(cuts)]
    assert b"".join([*pieces, stream.end()]) == data.replace(KEY.encode(), MASK.encode())


def _holding_the_key(kind):
    """A value of this type, with the key in every text."""
    match kind:
        case inspect.StrType():
            return KEY
        case inspect.IntType() | inspect.BoolType():
            return 1 if isinstance(kind, inspect.IntType) else True
        case inspect.UnionType(types=(first, *_)):
            return _holding_the_key(first)
        case inspect.VarTupleType(item_type=item):
            return (_holding_the_key(item),)
        case inspect.TupleType(item_types=items):
            return tuple(map(_holding_the_key, items))
        case inspect.StructType(cls=cls, fields=fields):
            return cls(**{field.name: _holding_the_key(field.type) for field in fields})
    pytest.fail(f"no example of {kind}")


def test_the_store_masks_each_field_of_a_case_as_any_record_is_masked(tmp_path):
    secrets.remember([KEY])
    infos = [
        replace(CaseInfo("c", 0), **{field.name: _holding_the_key(field.type), "position": number})
        for number, field in enumerate(inspect.type_info(CaseInfo).fields)
    ]
    suite = SuiteInfo(name="s", targets=(), cases=len(infos), total=len(infos))
    run = Run(id="a", status="queued", started="", suites=(suite,))
    with closing(RunWriter(tmp_path / "runs.db", run)) as writer:
        writer.add_cases("s", [(info, CaseInput()) for info in infos])
        stored = [info for info, _ in writer.stored.cases("s")]
    assert stored == [*map(secrets.masked, infos)] != infos


def test_a_record_keeps_its_names_ids_and_tags():
    secrets.remember([KEY, "123456789"])
    info = CaseInfo(KEY, 0, name=KEY, tags=(KEY,))
    assert encode_masked(info).count(KEY.encode()) == 3
    answer = Answer(text=KEY, metadata={KEY: 123456789, "id": KEY, "set": {KEY}})
    result = Result(suite=KEY, target=KEY, case=KEY, position=0, status="pass", answer=answer)
    stored = json.loads(encode_masked(result))
    assert (stored["suite"], stored["target"], stored["case"]) == (KEY, KEY, KEY)
    assert stored["answer"] == {
        "text": MASK,
        "metadata": {MASK: MASK, "id": MASK, "set": [MASK]},
    }


@pytest.mark.parametrize(
    "said", ["key sk-proj-Hq81ZnT4vB0xLp03Mm", "db://app:Hq81@db", "{'api_key': 'Hq81ZnT4vB0x'}"]
)
def test_a_message_loses_even_a_key_that_nobody_declared(said):
    assert "Hq81" not in mask_message(said)


def test_a_message_loses_any_key_of_a_known_form_but_no_name_that_begins_like_one():
    assert {mask_message(f"I use {key}.") for key in vendor_keys(300)} == {f"I use {MASK}."}
    names = "hf_hub_download_with_retries, hf_loadModelFromHub, github_pat_expiration_warning"
    assert mask_message(names) == names


def test_a_mistake_does_not_show_a_key_that_is_written_on_its_line(project):
    line = "t: {api_key: Hq81ZnT4vB0xLp03, modle: m}"
    place = Place(str(project.write("e.yaml", line)), 1, line.index("modle") + 1, 5)
    _, source, carets = str(UsageError("unknown key", place)).splitlines()
    assert source.endswith("t: {api_key: [secret], modle: m}")
    assert carets.index("^^^^^") == source.index("modle")


def test_a_key_is_masked_in_another_letter_case_in_hex_and_as_a_number():
    secrets.remember([KEY, "482913771245"])
    for form in (KEY.lower(), KEY.upper(), KEY.encode().hex()):
        assert mask(form) == MASK
    stored = json.loads(encode_masked(Answer(metadata={"pin": 482913771245, "n": 10**12})))
    assert stored["metadata"] == {"pin": MASK, "n": 10**12}


def test_a_key_is_masked_in_the_name_and_id_of_a_step():
    secrets.remember([KEY])
    named = {"name": f"GET /orders?key={KEY}", "id": KEY}
    answer = Answer(tool_calls=(ToolCall(**named),), steps=(Step(kind="tool", **named),))
    assert encode_masked(answer).count(MASK.encode()) == 4


def test_a_time_in_dotenv_is_no_secret():
    secrets.remember_variables({"START": "2024-03-15T10:00:00Z"}, private=True)
    assert mask("2024-03-15T10:00:00Z") != MASK


def test_what_a_worker_prints_as_it_starts_waits_for_the_projects_secrets(project):
    project.write(".env", f"SERVICE_TOKEN={KEY}")
    printing = f"for to in sys.stdout, sys.stderr: print('z' * 985 + {KEY!r}, file=to, flush=True)"
    project.write(
        "site/sitecustomize.py", f"import sys\nif 'workers' in str(sys.orig_argv):\n    {printing}"
    )
    project.write("app.py", "def answer(text): return text")
    project.evalfile(questions(1, {"provider": "python", "function": "app.py:answer"}))
    ran = project.run("validate", env={"PYTHONPATH": str(project.folder / "site")})
    assert f"z{MASK}" in ran.err and KEY[:6] not in ran.err
