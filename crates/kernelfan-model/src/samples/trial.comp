#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { float x[]; };
void main() { x[gl_GlobalInvocationID.x] = 2.0 * x[gl_GlobalInvocationID.x] + 1.0; }
