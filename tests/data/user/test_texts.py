"""A user's texts are read from files and from Python."""

from pathlib import Path

import pytest

from osr_bench import UsageError
from osr_bench.api.running import with_objects_stored

AWKWARD = ['"unclosed mark', "x, y, label, path", "NA", "12", "see photo.png", "¿dónde está? 猫"]


def saved(text, name="t.csv"):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def as_hugging_face(table):
    datasets = pytest.importorskip("datasets")
    loaded = datasets.Dataset.from_pandas(table).class_encode_column("label")
    return with_objects_stored(loaded.add_column("label_text", list(table.label)))


FORMS = {
    "csv": lambda t: saved(t.to_csv(index=False)),
    "excel": lambda t: saved("\ufeffMy export\r\n" + t.to_csv(sep=";").replace("text", "Text", 1)),
    "unquoted tsv": lambda t: saved(
        "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in t.values), "t.tsv"
    ),
    "other names": lambda t: saved(t.to_csv(index=False, header=["Anfrage", "intent"])),
    "json lines": lambda t: saved(t.to_json(orient="records", lines=True), "t.jsonl"),
    "lists": lambda t: with_objects_stored({"text": list(t.text), "label": list(t.label)}),
    "pair": lambda t: with_objects_stored((list(t.text), t.label.to_numpy())),
    "data frame": with_objects_stored,
    "hugging face": as_hugging_face,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_each_text_with_its_label(form, sentences, open_user_data):
    sentences.loc[: len(AWKWARD) - 1, "text"] = AWKWARD
    if form == "other names":
        sentences.loc[1, "text"] = "plain words"
    data = open_user_data(FORMS[form](sentences), unknown=(), closed=True)
    known = data.known(None)
    found = [
        (text, known.classes[label])
        for part in (known.train, known.test)
        for text, label in zip(part.rows().whole(), part.labels(), strict=True)
    ]
    assert sorted(found) == sorted(map(tuple, sentences.values)) and known.kind.name == "texts"


def test_a_text_may_span_lines_but_an_unclosed_mark_swallows_no_rows(sentences, open_user_data):
    sentences.loc[0, "text"] = 'two\n"quoted" lines'
    data = open_user_data(saved(sentences.to_csv(index=False)))
    assert any(sentences.text[0] in part.rows().whole() for part in data.parts.values())
    broken = sentences[1:].to_csv(index=False) + '"open,cat\nfine,dog\nsay "hi",cat\n'
    with pytest.raises(UsageError, match="line 241: a quotation mark is never closed"):
        open_user_data(saved(broken))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(text=t.text.mask(t.index == 3, "")), "line 5: the text is empty"),
        (lambda t: t.assign(text=""), "line 2: the text is empty"),
        (lambda t: t.assign(sentence=t.text), "texts in the columns 'text' and 'sentence'"),
        (lambda t: t.rename(columns={"text": "message"}).assign(size=1.5), 'text = "message"'),
        (lambda t: t.assign(text=[f"{n}.jpg" for n in t.index]), "names image files"),
    ],
    ids=["empty", "all empty", "two columns", "a log", "file names"],
)
def test_doubtful_texts_are_refused(change, message, sentences, open_user_data):
    with pytest.raises(UsageError, match=message):
        open_user_data(saved(change(sentences).to_csv(index=False)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("u.txt", "open photo.png now\n\nwell, text, then\n"),
        ("u.csv", "Sentence\nopen photo.png now\nwell, text, then\n"),
        ("u.jsonl", '{"text": "open photo.png now"}\n{"text": "well, text, then", "n": [1]}'),
    ],
)
def test_an_unknown_set_needs_only_texts(name, content, sentences, open_user_data):
    paths = (str(Path(saved(content, name)).absolute()),)
    data = open_user_data(saved(sentences.to_csv(index=False)), unknown=(), unknown_paths=paths)
    assert set(data.unknown("u", None).rows().whole()) == {"open photo.png now", "well, text, then"}
