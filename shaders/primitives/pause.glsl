// Searches that pause after some turns and go on at the next launch, for a driver that cuts long loops short.
//
// The includer declares `count` and the buffer `order`: the `count` targets in the order of their
// invocations, and then, if the searches pause, a Walk for each and a flag that some walk has not ended.

Walk paused_walk() {
    uint at = count + 2u * gl_GlobalInvocationID.x;
    return Walk(order[at], order[at + 1u]);
}

void pause(Walk walk) {
    uint at = count + 2u * gl_GlobalInvocationID.x;
    order[at] = walk.node;
    order[at + 1u] = walk.trail;
    if (walk.node != 0u) atomicOr(order[3u * count], 1u);
}
