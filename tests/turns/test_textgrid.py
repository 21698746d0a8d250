import pytest

from voxscreen.errors import BadInput
from voxscreen.turns import read_turns

LONG = '''File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 9
tiers? <exists>
size = 3
item []:
    item [1]:
        class = "TextTier"
        name = "events"
        xmin = 0
        xmax = 9
        points: size = 1
        points [1]:
            number = 2
            mark = "cough"
    item [2]:
        class = "IntervalTier"
        name = "Patient"
        xmin = 0
        xmax = 9
        intervals: size = 3
        intervals [1]:
            xmin = 0
            xmax = 4.5
            text = "sì! ""no""
xmin = 7"
        intervals [2]:
            xmin = 4.5
            xmax = 6
            text = " "
        intervals [3]:
            xmin = 6
            xmax = 9
            text = """"
    item [3]: ! a "comment" with 1 number
        class = "IntervalTier"
        name = "medico"
        xmin = 0
        xmax = 9
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 8
            text = ""
        intervals [2]:
            xmin = 8
            xmax = 9
            text = "patient"
'''


def short(**tiers):
    """Return a file whose tiers have an interval of one second for each text."""
    values = ['File type = "ooTextFile short"', '"TextGrid"', 0, 9, "<exists>", len(tiers)]
    for name, texts in tiers.items():
        values += ['"IntervalTier"', f'"{name}"', 0, 9, len(texts)]
        values += [value for at, text in enumerate(texts) for value in (at, at + 1, f'"{text}"')]
    return "\n".join(map(str, values)).encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "utf-16-le"])
def test_each_tier_of_intervals_is_a_speaker(encoding):
    assert read_turns(f"\ufeff{LONG}".encode(encoding)) == [(0, 4.5), (6, 8)]


@pytest.mark.parametrize(
    "tiers",
    [
        {"Anna": ["yes", "", "", "no"]},
        {"who": ["Anna", "Bo", "", "anna"]},
        {"Anna": ["Anna", "Bo", "", "Anna"]},
        {"who": ["Anna", "Bo", "", "Anna"], "unused": [""]},
        {"Speaker": ["Anna", "Bo", "", "Anna"], "words": ["yes", "Anna", "", "no"]},
    ],
)
def test_a_lone_tier_is_a_speaker_or_holds_their_names(tiers):
    assert read_turns(short(**tiers), patient_label="Anna") == [(0, 1), (3, 4)]


def test_a_lone_tier_is_listed_with_its_texts():
    with pytest.raises(BadInput, match="it names `who`, `Anna`, `Bo`"):
        read_turns(short(who=["Anna", "Bo"]))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("xmax = 4.5", "xmax = 1e308", "line 26: xmax is 1e.308 s"),
        ("xmax = 4.5", "xmax = --undefined--", "line 26: xmax must be a number"),
        ("xmax = 4.5", "xmax = inf", "line 26: xmax must be a number"),
        ("xmax = 6", "xmax = 3", "line 31: the turn ends at 3 s"),
        ("intervals: size = 2", "intervals: size = 1", "line 48: the file holds more"),
        ("intervals: size = 2", "intervals: size = 3", "line 50: the file ends"),
        ('text = "patient"', 'text = "patient', "line 50: the text must be in double quotes"),
        ('"TextGrid"', '"Pitch 1"', "line 2: this is not a TextGrid"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_line(old, new, cause):
    with pytest.raises(BadInput, match=cause):
        read_turns(LONG.replace(old, new).encode())
