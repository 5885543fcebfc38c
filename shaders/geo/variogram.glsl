// A variogram, without its nugget. The includer declares `REAL4 model[]`, `structures` and `block_points`.
//
// A structure is four vectors: three axes, each over its range, and then (kind, partial sill, exponent, 0). After the
// structures come the offsets of the points that stand for a block.

REAL structured(REAL3 d) {
    REAL sum = 0.0;
    [[dont_unroll]] for (uint at = 0u; at < 4u * structures; at += 4u) {
        REAL4 form = model[at + 3u];
        REAL h = length(REAL3(dot(model[at].xyz, d), dot(model[at + 1u].xyz, d), dot(model[at + 2u].xyz, d)));
        REAL value = h;
        int kind = int(form.x);  // 0 spherical, 1 exponential, 2 Gaussian, 3 power, 4 linear, 5 hole
        if (kind == 0) value = h < 1.0 ? h * (1.5 - 0.5 * h * h) : 1.0;
        else if (kind < 3) value = -exp_less_1(-3.0 * h * (kind == 2 ? h : 1.0));
        else if (kind == 3) value = h > 1e-18 ? power_of(h, form.z) : 0.0;
        else if (kind == 5) value = h < 0.5 ? less_sinc(PI * h) : 1.0 - sin_pi(h) / (PI * h);
        sum += form.y * value;
    }
    return sum;
}

// From a sample to a target that lies `d` from it, with the nugget: the mean over a block, or 0 at the point itself.
REAL to_target(REAL3 d, REAL nugget) {
    REAL sum = 0.0;
    [[dont_unroll]] for (uint i = 0u; i < block_points; i++) sum += structured(d + model[4u * structures + i].xyz);
    return block_points == 1u && d == REAL3(0.0) ? 0.0 : nugget + sum / block_points;
}
