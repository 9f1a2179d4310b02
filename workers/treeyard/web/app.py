"""The HTTP application: the API, the metrics and the dashboard's files."""

from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from treeyard.web import decisions, events, fleet, tasks
from treeyard.web.errors import Refusal, answer_errors
from treeyard.web.guard import Guard
from treeyard.web.parameters import refuse_unread
from treeyard.web.roles import check_role
from treeyard.web.service import Service

_STATIC = Path(__file__).with_name("static")


def create_app(service: Service) -> Guard:
    app = FastAPI(
        title="Treeyard",
        version=version("treeyard"),
        # Both pages load their scripts from other sites.
        docs_url=None,
        redoc_url=None,
        responses={"default": {"model": Refusal, "description": "A refusal"}},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        dependencies=[Depends(check_role), Depends(refuse_unread)],
    )
    app.state.service = service
    answer_errors(app)
    for router in (tasks.router, decisions.router, events.router, fleet.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def dashboard() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    service.caller("")  # A main token that cannot be used is refused now, not at the first request.
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    app.state.operations = {
        operation["operationId"]: operation
        for path in schema["paths"].values()
        for operation in path.values()
    }
    return Guard(app, service.caller)
