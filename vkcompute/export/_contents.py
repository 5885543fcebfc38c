"""All the memory of a bundle: what it holds before the first step, and where addresses lie in it."""

from vkcompute.errors import ArgumentError
from vkcompute.export._addresses import Addresses
from vkcompute.export._memory import Buffers
from vkcompute.export._textures import Levels, Textures
from vkcompute.export._uses import Place, Use, has_references, roles, uses
from vkcompute.runtime.backend import Backend, Command, Launch, Region
from vkcompute.runtime.stream import Recording, Stream

Named = dict[str, Place]


class Contents:
    """It is made with the stream's lock held."""

    def __init__(
        self,
        backend: Backend,
        stream: Stream,
        recording: Recording,
        actions: list[Command],
        inputs: Named,
        outputs: Named,
    ) -> None:
        self._backend, self._stream, self._token = backend, stream, recording.token
        self._actions, self._inputs, self._outputs = actions, inputs, outputs
        # An array may have been linked in after the recording, and the recording keeps those that were freed since.
        addressed = stream.reachable() if any(map(has_references, actions)) else []
        self._owners = [*recording.owners(), *(owner for owner, _ in addressed)]
        recorded = [region for each in actions if isinstance(each, Launch) for region in each.bindings.reachable]
        reachable = [each for each in dict.fromkeys([*recorded, *(region for _, region in addressed)]) if each.size]

        self._fetch(reachable, set())
        self.addresses.check_inputs({name: place for name, place in inputs.items() if isinstance(place, Region)})
        needed, ended = self.addresses.led_to({self.buffers.span(each).buffer for each in self._named if each.size})
        if ended or len(needed) < len(reachable):  # the device may have arrays with addresses that are not needed here
            self._fetch(needed, ended)

        used = self._uses(needed)
        self._check_reached(inputs, {use.place for use in used}, "inputs", "uses")
        self._check_reached(outputs, {u.place for u in used if u.access not in ("none", "read")}, "outputs", "writes")

    def _uses(self, reachable: list[Region]) -> list[Use]:
        """In order. The first launch with references may read all that they lead to."""
        found, unseen = [], [Use(region, "read-write") for region in reachable]
        for action in self._actions:
            found += uses(action)
            if has_references(action):
                found, unseen = found + unseen, []
        return found

    def _fetch(self, reachable: list[Region], ended: set[Region]) -> None:
        places = [*self._inputs.values(), *(use.place for use in self._uses([])), *self._outputs.values()]
        self._named = [place for place in places if isinstance(place, Region)]
        regions = [*self._named, *reachable]
        self.buffers = Buffers(
            self._backend, self._owners, self._token, regions, roles(self._actions, reachable, ended)
        )
        self.textures = Textures(place for place in places if isinstance(place, Levels))
        given = [Use(place, "define") for place in self._inputs.values()]
        for place, access in [*given, *self._uses(reachable), *(Use(each, "read") for each in self._outputs.values())]:
            if access == "none":
                continue
            if isinstance(place, Region):
                (self.buffers.define if access == "define" else self.buffers.keep)(place)
            elif access == "define":
                self.textures.define(place)
            elif self.buffers.content_bytes(place.region):
                self.textures.keep(place, self._backend, self._stream)
        self.addresses = Addresses(self._backend, self.buffers, reachable, self._actions)

    def _check_reached(self, named: Named, reached: set[Place], what: str, verb: str) -> None:
        spans = [self.buffers.span(place) for place in reached if isinstance(place, Region) and place.size]
        levels = [place.region for place in reached if isinstance(place, Levels)]
        for name, place in named.items():
            if isinstance(place, Levels):
                if not any(map(place.region.overlaps, levels)):
                    raise ArgumentError(f"bundle: {what}: {name}: no step of the sequence {verb} this texture")
            elif place.size and not any(map(self.buffers.span(place).overlaps, spans)):
                raise ArgumentError(f"bundle: {what}: {name}: no step of the sequence {verb} this array")
