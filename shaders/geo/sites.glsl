// Samples and targets, as rows of 2 or 3 floats followed by their remainders (see primitives/locate.comp).

struct Site { vec3 rounded, remainder; };

#define COORDINATES(array, at) vec3(array[at], array[(at) + 1u], axes > 2u ? array[(at) + axes - 1u] : 0.0)
#define SITE(array, i) Site(COORDINATES(array, 2u * axes * (i)), COORDINATES(array, 2u * axes * (i) + axes))

// Exact to float32's precision of the way itself, wherever the sites are.
vec3 way(Site from, Site to) {
    precise vec3 difference = (to.rounded - from.rounded) + (to.remainder - from.remainder);
    return difference;
}

const float FARTHEST = 1e17;  // a distance whose square, and one over that, float32 holds with room to spare

// What became of a target. Any other status is the index of the sample that it lies on.
const int ESTIMATED = -1, EMPTY = -2, DOUBTFUL = -3;
