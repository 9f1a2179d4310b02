"""Writes the Grafana dashboard: `python -m scripts.grafana`.

Every server reports the whole fleet, so each query takes the max across servers before it adds anything up.
"""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

FILE = Path(__file__).parents[1] / "deploy/grafana/dashboards/treeyard.json"
SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
OWN_LABELS = "agent, cause, gate, host, le, method, outcome, queue, reason, repo, result, stage, state"
"""Treeyard's own. Any other label is the scraper's, and tells one server from another."""


def selector(metric: str, match: str) -> str:
    return f'treeyard_{metric}{{job="$job"{match and ", "}{match}}}'


def summed(series: str, by: str) -> str:
    once = f"max by ({OWN_LABELS}) ({series})"
    return f"sum by ({by}) ({once})" if by else f"sum({once})"


def level(metric: str, by: str = "", match: str = "") -> str:
    return summed(selector(metric, match), by)


def hourly(metric: str, by: str = "", match: str = "") -> str:
    return "3600 * " + summed(f"rate({selector(metric, match)}[$__rate_interval])", by)


def in_range(metric: str, match: str = "") -> str:
    return summed(f"increase({selector(metric, match)}[$__range])", "")


def quantile(share: float, metric: str, by: str) -> str:
    return f"histogram_quantile({share}, {hourly(f'{metric}_bucket', f'le, {by}')})"


def figure(title: str, expr: str, unit: str = "short") -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .with_target(prometheus.Dataquery().expr(expr).instant().ref_id("A"))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(options.BigValueColorMode.NONE)
        .unit(unit)
        .decimals(2 if unit == "currencyUSD" else 0)
        .span(3)
        .height(4)
    )


def graph(title: str, queries: dict[str, str], unit: str = "short") -> timeseries.Panel:
    """`queries` are by their legends."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).min(0).span(8).height(8)
    for letter, (name, expr) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().expr(expr).legend_format(name).range().ref_id(letter))
    return (
        panel.fill_opacity(10)
        .legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
    )


def per_hour(title: str, metric: str, by: str, unit: str = "short") -> timeseries.Panel:
    return graph(f"{title} per hour", {f"{{{{{by}}}}}": hourly(metric, by)}, unit)


def rows() -> dict[str, list[stat.Panel | timeseries.Panel]]:
    landed, pushes = (hourly(f"sweep_batch_size_{part}", "repo") for part in ("sum", "count"))
    unended = 'state=~"queued|running|review|merging|proposed"'
    return {
        "At a glance": [
            figure("Queued", level("tasks", match='state="queued"')),
            figure("Slots in use", level("slots_in_use")),
            figure("In review", level("tasks", match='state="review"')),
            figure("Task workers", level("workers", match='queue="tasks"')),
            figure("Blocked sweeps", level("sweep_blocked")),
            figure("Landed", in_range("tasks_finished_total", 'outcome="landed"')),
            figure("Failed", in_range("tasks_finished_total", 'outcome="failed"')),
            figure("Agent cost", in_range("agent_cost_usd_total"), "currencyUSD"),
        ],
        "Queue": [
            graph("Tasks", {"{{state}}": level("tasks", "state", unended)}),
            graph("Oldest ready task", {"age": level("oldest_queued_age_seconds")}, "s"),
            graph(
                "Slots and workers",
                {
                    "slots in use": level("slots_in_use"),
                    "cap": level("slots_limit"),
                    "{{queue}} workers": level("workers", "queue"),
                },
            ),
            graph(
                "Median time in a stage", {"{{stage}}": quantile(0.5, "stage_duration_seconds", "stage")}, "s"
            ),
            graph("95th percentile", {"{{stage}}": quantile(0.95, "stage_duration_seconds", "stage")}, "s"),
            per_hour("Waits", "waits_total", "reason"),
        ],
        "Outcomes": [
            graph(
                "Tasks per hour",
                {
                    "enqueued": hourly("tasks_enqueued_total"),
                    "{{outcome}}": hourly("tasks_finished_total", "outcome"),
                },
            ),
            per_hour("Failed tasks", "task_failures_total", "reason"),
            per_hour("Refused rounds", "rounds_failed_total", "reason"),
        ],
        "Agents and workers": [
            per_hour("Rounds", "rounds_total", "agent"),
            per_hour("Cost", "agent_cost_usd_total", "agent", "currencyUSD"),
            graph(
                "Retries and lost leases per hour",
                {
                    "retry of {{stage}}": hourly("retries_total", "stage"),
                    "lease {{cause}}": hourly("lease_expiries_total", "cause"),
                },
            ),
        ],
        "Sweep and gates": [
            graph("Tasks in one push", {"{{repo}}": f"({landed}) / ({pushes})"}),
            per_hour("Commits gated by the sweep", "sweep_gate_runs_total", "result"),
            graph("Gate runs per hour", {"{{gate}} {{result}}": hourly("gate_runs_total", "gate, result")}),
        ],
        "Disk": [
            graph(
                "Free space",
                {
                    "{{host}}": level("disk_free_bytes", "host"),
                    "{{host}} floor": level("disk_floor_bytes", "host"),
                },
                "bytes",
            ),
            graph(
                "Space won back per hour",
                {"dedup": hourly("dedup_bytes_total"), "eviction": hourly("evicted_bytes_total")},
                "bytes",
            ),
            per_hour("Seedings", "seedings_total", "method"),
        ],
    }


def render() -> str:
    board = (
        dashboard.Dashboard("Treeyard")
        .uid("treeyard")
        .description("Written by scripts/grafana.py.")
        .tags(["treeyard"])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(
            dashboard.QueryVariable("job")
            .label("Fleet")
            .datasource(SOURCE)
            .query("label_values(treeyard_slots_limit, job)")
            .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        )
    )
    for title, panels in rows().items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    document = json.loads(JSONEncoder().encode(board.build()))
    for number, panel in enumerate(document["panels"], 1):
        panel["id"] = number
    return json.dumps(document, indent=1, sort_keys=True) + "\n"


if __name__ == "__main__":
    FILE.write_text(render())
