#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const float FACTOR = 1.5;
layout(binding = 0) buffer Values { float values[]; };

void main() {
    uint index = gl_GlobalInvocationID.x;
    if (index < values.length()) values[index] *= FACTOR;
}
