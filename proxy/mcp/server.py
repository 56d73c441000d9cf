"""Offers the tools through the MCP SDK, which is touched only here."""

import inspect
import logging
from functools import cache
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema
from starlette.types import Receive, Scope, Send

from proxy.errors import RequestError
from proxy.http.bodies import MOST_BYTES
from proxy.mcp.models import parse
from proxy.mcp.tools import TOOLS, Tool, ToolContext
from proxy.routes.reporting import unexpected

log = logging.getLogger("memoproxy")

VERSION = version("memoproxy")
INSTRUCTIONS = (
    "These tools are a long-term memory that outlasts this conversation. Search it when earlier chats or decisions may "
    "matter, and save what will matter later. A memory is the user's own unless you name a space, which other users "
    "and agents share."
)


class McpServer:
    """Answers one HTTP request as an ASGI app. It has no session, so any replica can answer the next."""

    def __init__(self, context: ToolContext) -> None:
        self._context = context
        # The SDK's log lines and spans may quote a request.
        logging.getLogger("mcp").setLevel(logging.CRITICAL)
        self._server: Server[Any] = Server(
            "memoproxy",
            version=VERSION,
            instructions=INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        self._server.middleware.clear()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK's own checks of `Host` and `Origin` stay off, since the gate has made ours.
        transport = StreamableHTTPSessionManager(
            self._server, json_response=True, stateless=True, max_request_body_size=MOST_BYTES
        )
        async with transport.run():
            await transport.handle_request(scope, receive, send)

    async def _list_tools(self, _: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(tool, self._context.user_is_named) for tool in TOOLS.values()])

    async def _call_tool(self, _: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if not (tool := TOOLS.get(params.name)):
            raise MCPError(types.INVALID_PARAMS, f"There is no such tool. There are {', '.join(TOOLS)}.")
        # Some models send null for what they mean to leave out.
        given = {name: value for name, value in (params.arguments or {}).items() if value is not None}
        try:
            arguments = parse(tool.arguments, await self._context.within_own_data(tool, given))
            self._context.check_user(arguments)
            result = await tool.run(self._context, arguments)
        except RequestError as error:
            return self._failure(error)
        except Exception as error:
            return self._failure(unexpected(error))
        text = types.TextContent(text=result.model_dump_json())
        return types.CallToolResult(content=[text], structured_content=result.model_dump(mode="json"))

    def _failure(self, error: RequestError) -> types.CallToolResult:
        """Return a result that tells the model the cause. The log gets only the code, since a 4xx may quote text."""
        report = self._context.request.state.report
        report.problem = error.code
        if error.status >= 500:
            log.warning("An MCP tool failed, id=%s. %s", report.id, error)
        return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)


@cache
def _described(tool: Tool, user_is_named: bool) -> types.Tool:
    arguments = tool.arguments.model_json_schema(schema_generator=_PlainSchema)
    del arguments["title"], arguments["description"]
    if user_is_named:
        del arguments["properties"]["user_id"]
    return types.Tool(
        name=tool.run.__name__,
        title=tool.title,
        description=inspect.getdoc(tool.run),
        input_schema=arguments,
        output_schema=tool.result.model_json_schema(mode="serialization"),
        annotations=types.ToolAnnotations(
            read_only_hint=tool.effect == "reads",
            destructive_hint=tool.effect == "destroys",
            idempotent_hint=True,
            open_world_hint=False,
        ),
    )


class _PlainSchema(GenerateJsonSchema):
    """Gives each optional argument one plain type, because not every model's API takes a union with null."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: object) -> bool:
        return False
