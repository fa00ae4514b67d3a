"""The first page."""

from flask import Blueprint, render_template

from cronhop_admin.services import overview, statistics
from cronhop_admin.web.backend import read
from cronhop_admin.web.pages.forms import query_of

blueprint = Blueprint("overview", __name__)


@blueprint.get("/")
def show() -> str:
    from cronhop_admin.web import charts  # an admin that nobody looks at is spared its memory

    query = query_of(statistics.SeriesQuery)
    periods = read(statistics.series, query)
    return render_template(
        "overview.html",
        overview=read(overview.overview),
        window=query.window,
        totals=[
            sum(count for each in periods for state, count in each.outcomes.items() if state in group)
            for group in charts.OUTCOME_GROUPS
        ],
        outcomes=any(each.outcomes for each in periods) and charts.outcomes_chart(periods, query.window),
        lag=any(each.lag_p50 for each in periods) and charts.lag_chart(periods, query.window),
    )
