// The quadric that passes nearest to some points, by least squares.
//
// No plane fits the neighbours of a point on a rod, a thin plate or an edge, but a quadric does: it can be a tube, or
// two planes. The points are given along their principal axes, about their mean and in standard deviations, with z the
// thinnest axis. The quadric's term in z * z is fixed at 1, and the other nine are solved for in three blocks of three.

struct Quadric { vec3 linear, mixed, even; };  // the factors of (x, y, z), (yz, zx, xy) and (xx, yy, 1)

// The normal equations: the blocks of their symmetric matrix from the diagonal upwards, and their right side.
struct QuadricSums {
    mat3 ll, lm, le, mm, me, ee;
    vec3 l, m, e;
};

const float RIDGE = 2e-3;  // on the diagonal, for points that many quadrics fit

QuadricSums no_points() {
    mat3 ridge = mat3(RIDGE), zero = mat3(0.0);
    return QuadricSums(ridge, zero, zero, ridge, zero, ridge, vec3(0.0), vec3(0.0), vec3(0.0));
}

void add_point(inout QuadricSums sums, vec3 p) {
    vec3 mixed = p.yzx * p.zxy, even = vec3(p.xy * p.xy, 1.0);
    sums.ll += outerProduct(p, p);
    sums.lm += outerProduct(p, mixed);
    sums.le += outerProduct(p, even);
    sums.mm += outerProduct(mixed, mixed);
    sums.me += outerProduct(mixed, even);
    sums.ee += outerProduct(even, even);
    sums.l -= p.z * p.z * p;
    sums.m -= p.z * p.z * mixed;
    sums.e -= p.z * p.z * even;
}

// Gaussian elimination, a block at a time.
Quadric solve(QuadricSums s) {
    mat3 l_inverse = inverse(s.ll), m_by_l = transpose(s.lm) * l_inverse, e_by_l = transpose(s.le) * l_inverse;
    mat3 m_inverse = inverse(s.mm - m_by_l * s.lm), me = s.me - m_by_l * s.le, e_by_m = transpose(me) * m_inverse;
    vec3 m = s.m - m_by_l * s.l;
    vec3 even = inverse(s.ee - e_by_l * s.le - e_by_m * me) * (s.e - e_by_l * s.l - e_by_m * m);
    vec3 mixed = m_inverse * (m - me * even);
    return Quadric(l_inverse * (s.l - s.lm * mixed - s.le * even), mixed, even);
}

float value_at(Quadric q, vec3 p) {
    return p.z * p.z + dot(q.linear, p) + dot(q.mixed, p.yzx * p.zxy) + dot(q.even, vec3(p.xy * p.xy, 1.0));
}

vec3 gradient_at(Quadric q, vec3 p) {
    return q.linear + q.mixed.yzx * p.zxy + q.mixed.zxy * p.yzx + 2.0 * vec3(q.even.xy, 1.0) * p;
}
