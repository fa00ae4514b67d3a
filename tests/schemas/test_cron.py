import random
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from cronhop_schemas.cron import parse_cron
from cronhop_schemas.errors import Invalid
from cronhop_schemas.job import JobDefinition
from cronhop_schemas.schedule import schedule_of
from cronhop_schemas.times import parse_instant, parse_zone, to_datetime, to_instant


def schedule(cron, zone="UTC"):
    return schedule_of(JobDefinition("job", "handler", cron=cron, timezone=zone), "app")


def local_fires(cron, after, count, zone="UTC"):
    fires = schedule(cron, zone).fires(parse_instant(after, parse_zone(zone)))
    return [to_datetime(fire).astimezone(parse_zone(zone)) for fire in islice(fires, count)]


# 1 January 2031 is a Wednesday.
@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("@weekly", "01-05 01-12"),
        ("0 0 * * 7", "01-05 01-12"),
        ("0 0 * * sat-sun", "01-04 01-05 01-11"),
        ("0 0 13 * 5", "01-03 01-10 01-13 01-17"),
        ("0 0 */10 * 6", "01-11 02-01 03-01"),
        ("0 0 L * 1#1", "01-06 01-31 02-03"),
        ("0 0 0 ? * 1", "01-05 01-12"),
        ("0 0 0 ? * 7-2", "01-04 01-05 01-06 01-11"),
        ("0 0 0 * * MON", "01-06 01-13"),
        ("0 0 0 ? * L", "01-04 01-11"),
        ("0 0 0 ? * 3L", "01-28 02-25"),
        ("0 0 0 ? * WED#5", "01-29 04-30"),
        ("0 0 0 2,L * ?", "01-02 01-31 02-02 02-28"),
        ("0 0 0 L-29 * ?", "01-02 03-02 04-01"),
        ("0 0 0 1W 2,6 ?", "02-03 06-02"),
        ("0 0 0 LW 5,8 ?", "05-30 08-29"),
        ("0 0 0 31W * ?", "01-31 03-31 05-30"),
    ],
)
def test_days(cron, days):
    assert [f"{fire:%m-%d}" for fire in local_fires(cron, "2031-01-01T12:00", len(days.split()))] == days.split()


def test_years_and_the_rarest_day():
    assert [fire.year for fire in local_fires("0 0 0 1 1 ? 2098-2104/3", "2031-01-01", 9)] == [2098, 2101, 2104]
    assert [fire.year for fire in local_fires("0 0 0 ? 2 SUN#5", "2080-01-01", 2)] == [2088, 2128]
    assert local_fires("0 0 30 2 *", "2031-01-01", 1) == []


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2031-03-30T00:00", "03:00+0200 02:30+0200"),
        ("0,30 2,3 * * *", "2031-03-30T00:00", "03:00+0200 03:30+0200 02:00+0200"),
        ("*/30 2 * * *", "2031-03-30T00:00", "02:00+0200"),
        ("30 2 * * *", "2031-10-26T00:00", "02:30+0200 02:30+0100"),
        ("30 * * * *", "2031-10-26T01:45", "02:30+0200 02:30+0100 03:30+0100"),
    ],
)
def test_clock_changes(cron, after, expected):
    fires = local_fires(cron, after, len(expected.split()), "Europe/Berlin")
    assert [f"{fire:%H:%M%z}" for fire in fires] == expected.split()


def scan(minutes, hours, fixed, zone, start, length):
    """The clock-change rule, applied minute by minute."""
    seen, previous = set(), None
    for moment in (start + timedelta(minutes=step) for step in range(length)):
        wall = moment.astimezone(zone).replace(tzinfo=None)
        passed = int((wall - previous).total_seconds() // 60) if fixed and previous and wall > previous else 1
        walls = {wall - timedelta(minutes=back) for back in range(passed)} - (seen if fixed else set())
        if any(each.minute in minutes and each.hour in hours for each in walls):
            yield to_instant(moment)
        seen, previous = seen | walls, wall


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", "2031-03-09"),
        ("America/New_York", "2031-11-02"),
        ("Australia/Lord_Howe", "2031-04-05"),  # half an hour
        ("Australia/Lord_Howe", "2031-10-04"),
        ("America/Santiago", "2031-04-06"),  # at midnight
        ("America/Santiago", "2031-09-07"),
        ("Antarctica/Troll", "2031-10-26"),  # two hours
        ("Pacific/Apia", "2011-12-30"),  # a whole day
    ],
)
def test_random_expressions_agree_with_a_scan_across_a_clock_change(zone, day):
    dice, start = random.Random(zone + day), datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(hours=6)
    for _ in range(6):
        minutes, hours = dice.sample(range(0, 60, 15), 2), dice.sample([0, 1, 2, 3, 23], 2)
        any_hour = dice.random() < 0.3
        subject = schedule(f"{minutes[0]},{minutes[1]} {'*' if any_hour else f'{hours[0]},{hours[1]}'} * * *", zone)
        expected = list(scan(minutes, range(24) if any_hour else hours, not any_hour, parse_zone(zone), start, 2000))
        first, last = to_instant(start) - 1, to_instant(start) + 1999 * 60_000
        assert list(subject.fires(first, last)) == expected
        for after, until in (sorted(dice.choices(range(first, last, 450_001), k=2)) for _ in range(20)):
            inside = [fire for fire in expected if after < fire <= until]
            assert (subject.count_fires(after, until), subject.last_fires(after, until, 3)) == (
                len(inside),
                inside[-3:],
            )


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("* * * *", "needs five fields"),
        ("@dayly", "did you mean '@daily'"),
        ("0 25 * * *", "the hour is 0-23"),
        ("*/0 * * * *", "a step in the minute field"),
        ("0 22-2 * * *", "runs backward"),
        ("0 0 12 * * 1", "use names"),
        ("0 0 12 1 * MON", "ambiguous"),
        ("0 0 0 ? * MON-FRI/2", "such as MON,WED,FRI"),
        ("0 0 0 L-31 * ?", "at most 30"),
        ("0 0 0 ? * 2#1,3#2", "cannot be in a list"),
        ("0 0 0 1 1 ? 2040-2030", "runs backward"),
        ("0 0 0 ? * ?", "only one"),
        ("1,,2 * * * *", "cannot read ''"),
        ("０ 0 * * *", "cannot read"),
    ],
)
def test_refusals_name_the_cause(cron, cause):
    with pytest.raises(Invalid, match=cause):
        parse_cron(cron)


def test_any_text_is_refused_cleanly_or_can_be_evaluated():
    dice, accepted = random.Random(7), 0
    pieces = ["*", "*", "*", "?", "1", "5", "31", "0", "L", "W", "#", "/", "-", ",", "MON", "FEB", "2031", "²", "\0"]
    for _ in range(30_000):
        fields = ["".join(dice.choices(pieces, k=dice.choice([1, 1, 2, 3]))) for _ in range(dice.randint(5, 7))]
        cron = " ".join(field if dice.random() < 0.4 else "*" for field in fields)
        try:
            subject = schedule(cron)
        except Invalid:
            continue
        accepted += 1
        assert (subject.next_after(1_900_000_000_000) or 2**62) > 1_900_000_000_000
    assert accepted > 1000
