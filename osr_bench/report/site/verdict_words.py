"""Put a ranking's tests into words: a sentence on its leader, each rank's marks, and their key."""

from collections.abc import Iterable, Iterator, Sequence

from osr_bench.report.options import Options
from osr_bench.report.site.ranking import BOOTSTRAPPED_ROWS, RankedRow, Ranking
from osr_bench.results import sample_tests
from osr_bench.results.column_ranks import Covers, PairVerdict, Verdict

UNTESTED = "untested"
TESTS = {
    Covers.SEEDS: "a t-test paired by seed",
    Covers.TEST_SAMPLES: "a paired bootstrap, which covers the test samples and not the training",
}
MAX_NAMED = 4  # A sentence gives only the ranks of more rows than this.
# These replace the reasons for an untested pair that would mislead a visitor.
_REASONS = {
    sample_tests.NO_PREDICTIONS: "the runs came without the predictions that a bootstrap needs",
    sample_tests.NOT_ASKED: (
        f"this site runs its bootstrap only for the {BOOTSTRAPPED_ROWS} best methods of its main "
        "rankings, such as those on the front page"
    ),
}
_AGAINST_RUNNER_UP = {
    Verdict.BETTER: "beats",
    Verdict.WORSE: "loses on shared seeds to",
    Verdict.TIED: "tied with",
    Verdict.UNTESTED: "not tested against",
}


def marks(ranking: Ranking, ranked: RankedRow) -> list[str]:
    """Return what stands beside a rank, such as "≈ 2–4, 9" and "? 5".

    A row that has no test at all says so itself, and the other rows do not repeat its rank.
    """
    if ranked.is_untested:
        return [UNTESTED]
    tied = {rival.rank for rival in ranking.rivals(ranked, Verdict.TIED)}
    untested = {
        rival.rank
        for rival in ranking.rivals(ranked, Verdict.UNTESTED)
        if not rival.is_untested or rival.rank in tied
    }
    return [f"{sign} {spans(ranks)}" for sign, ranks in (("≈", tied), ("?", untested)) if ranks]


def letters(ranked: RankedRow) -> str:
    """Return the first letter of the row's verdict on each place, for `site.js`."""
    return "".join(verdict[0] for verdict in ranked.verdicts)


def key(ranking: Ranking) -> str:
    """Explain the marks beside a ranking's ranks, and name its tests."""
    sentences = []
    if ranking.covers:
        tests = ", or else ".join(TESTS[covers] for covers in ranking.covers)
        sentences.append(
            "After ≈ stand the ranks that a test cannot tell from a method's own, at the 5% level "
            f"with no correction. It is {tests}."
        )
    signs = {mark.split()[0] for ranked in ranking.ranked for mark in marks(ranking, ranked)}
    if "?" in signs:
        sentences.append("After ? stand the ranks that the method was not tested against.")
    if UNTESTED in signs:
        sentences.append(f"A method marked “{UNTESTED}” was tested against no other.")
    if ranking.untested_reasons:
        reasons = ", or ".join(_REASONS.get(reason, reason) for reason in ranking.untested_reasons)
        sentences.append(f"An untested pair is neither tied nor told apart. Here, {reasons}.")
    return " ".join(sentences)


def about_leader(ranking: Ranking, options: Options) -> str:
    """Say whether the leader beats the runner-up, and which lower ranks it does not beat."""
    if not ranking.ranked:
        return "No method has a figure on every unknown set of the mean, so none is ranked."
    if ranking.lead is None:
        return f"{ranking.ranked[0].row.shown_label} is the only ranked method."
    first_sentence = _against_runner_up(ranking, ranking.lead, options)
    return " ".join([first_sentence, *_against_lower_ranks(ranking)])


def about_leader_briefly(ranking: Ranking) -> str:
    """Return a few words on the leader and the runner-up, for the front page."""
    if ranking.lead is None:
        return "the only ranked method"
    return f"{_AGAINST_RUNNER_UP[ranking.lead.verdict]} {ranking.ranked[1].row.shown_label}"


def spans(ranks: Iterable[int]) -> str:
    """Write ranks as "2–4, 9"."""
    stretches: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if stretches and stretches[-1][-1] == rank - 1:
            stretches[-1].append(rank)
        else:
            stretches.append([rank])
    return ", ".join(f"{one[0]}–{one[-1]}" if one[1:] else f"{one[0]}" for one in stretches)


def _against_runner_up(ranking: Ranking, lead: PairVerdict, options: Options) -> str:
    first, second = ranking.ranked[:2]
    leader, runner_up = first.row.shown_label, second.row.shown_label
    if second.rank == 1:
        sharers = [ranked for ranked in ranking.ranked if ranked.rank == 1]
        names = f"{leader} and {runner_up}" if len(sharers) == 2 else f"{len(sharers)} methods"
        return f"{names} share the lead, with equal figures."
    gap = options.figure(abs(first.mean.mean - second.mean.mean))
    opening = f"{leader} leads the runner-up, {runner_up}, by {gap}"
    if lead.covers is None:
        return f"{opening}, but the two were not tested against each other."
    test = "a test over seeds" if lead.covers is Covers.SEEDS else "a bootstrap of the test samples"
    if lead.verdict is Verdict.BETTER:
        return f"{leader} beats the runner-up, {runner_up}, by {gap}, according to {test}."
    if lead.verdict is Verdict.WORSE:
        return f"{opening}, but loses to it on the seeds that both have."
    return f"{opening}, but {test} cannot tell the two apart."


def _against_lower_ranks(ranking: Ranking) -> Iterator[str]:
    leader = ranking.ranked[0]
    if leader.is_untested or ranking.ranked[1].rank == 1:
        return
    openings = {
        Verdict.TIED: "Further down, the leader is tied with",
        Verdict.WORSE: "On shared seeds, the leader loses to",
        Verdict.UNTESTED: "The leader was not tested against",
    }
    for verdict, opening in openings.items():
        if rivals := [rival for rival in ranking.rivals(leader, verdict) if rival.place > 1]:
            yield f"{opening} {_named(rivals)}."


def _named(rivals: Sequence[RankedRow]) -> str:
    if len(rivals) > MAX_NAMED:
        return f"the methods ranked {spans(rival.rank for rival in rivals)}"
    return ", ".join(f"{rival.row.shown_label} (rank {rival.rank})" for rival in rivals)
