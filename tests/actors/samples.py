"""The contract tests use these actors. Hosts in other processes import this module too."""

import asyncio
import os

from schedlab_actors.context import Actor
from schedlab_actors.messages import Message, TraceEvent


class Echo(Message):
    value: object


class CountTo(Message):
    last: int


class Remember(Message):
    key: str


class Perform(Message):
    action: str


class Noted(TraceEvent):
    text: str


class Server(Actor):
    def __init__(self, ctx, settings):
        super().__init__(ctx)

    def handle(self, call):
        match call.message:
            case Echo():
                call.reply(call.message)
            case CountTo(last):
                for number in range(last):
                    call.send(Echo(number))
                call.on_cancel = lambda: self.ctx.emit(Noted("cancelled"))
            case Remember(key):
                self.ctx.disk.put(key, self.ctx.incarnation)
                call.reply(Echo(dict(self.ctx.disk.entries)))
            case Perform("tell the niceness"):
                call.reply(Echo(os.nice(0)))
            case Perform("raise"):
                raise ValueError("on purpose")
            case Perform("exit"):
                os._exit(9)
            case Perform("work"):
                self.ctx.call_later(20, self.ctx.emit, Noted("worked"))
                self.ctx.call_later(10_000, self.ctx.emit, Noted("background timer fired"), background=True)


class Client(Actor):
    """This actor sends requests to the server from another host."""

    def __init__(self, ctx, settings):
        super().__init__(ctx)
        self.count = settings["count"]

    async def start(self):
        replies = await asyncio.gather(*(self.ctx.request("server", Echo(number)) for number in range(self.count)))
        self.ctx.emit(Noted(f"received {sum(reply.value for reply in replies)}, drew {self.ctx.random.random()}"))
