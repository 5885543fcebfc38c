// A heap of ranks with the worst on top. The includer declares `kept(i)` and `keep(i, rank)`, which read and write it.

// Puts `rank` in the place of the top of the heap's first `size`.
void sink(uvec2 rank, uint size) {
    uint at = 0u, child = 1u;
    while (child < size) {
        child += uint(precedes(kept(child), kept(min(child + 1u, size - 1u))));
        bool goes_on = precedes(rank, kept(child));
        if (goes_on) keep(at, kept(child));
        at = goes_on ? child : at;
        child = goes_on ? 2u * child + 1u : size;
    }
    keep(at, rank);
}

// Turns the heap's first `size` into a list, the best first.
void sort_heap(uint size) {
    for (uint last = max(size, 1u) - 1u; last > 0u; last--) {
        uvec2 top = kept(0u);
        sink(kept(last), last);
        keep(last, top);
    }
}
