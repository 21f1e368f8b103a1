// C = A * B, for row-major matrices whose sizes are multiples of the tile's.
// A work-group of MDIM by NDIM threads makes a tile of MWG by NWG, and takes in KWG of the inner dimension at a time.

#define MWI (MWG / MDIM)
#define NWI (NWG / NDIM)

__attribute__((reqd_work_group_size(NDIM, MDIM, 1)))
kernel void gemm(global const float *restrict a, global const float *restrict b, global float *restrict c, int n, int k) {
    local float a_tile[KWG][MWG], b_tile[KWG][NWG];
    const int column = get_local_id(0), row = get_local_id(1);
    const int first_column = get_group_id(0) * NWG, first_row = get_group_id(1) * MWG;
    float sums[MWI][NWI] = {0};

    for (int start = 0; start < k; start += KWG) {
        for (int at = row * NDIM + column; at < MWG * KWG; at += MDIM * NDIM)
            a_tile[at % KWG][at / KWG] = a[(first_row + at / KWG) * k + start + at % KWG];
        for (int at = row * NDIM + column; at < NWG * KWG; at += MDIM * NDIM)
            b_tile[at / NWG][at % NWG] = b[(start + at / NWG) * n + first_column + at % NWG];
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 2
        for (int step = 0; step < KWG; step++)
#pragma unroll
            for (int i = 0; i < MWI; i++)
#pragma unroll
                for (int j = 0; j < NWI; j++)
                    sums[i][j] += a_tile[step][row + i * MDIM] * b_tile[step][column + j * NDIM];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

#pragma unroll
    for (int i = 0; i < MWI; i++)
#pragma unroll
        for (int j = 0; j < NWI; j++)
            c[(first_row + row + i * MDIM) * n + first_column + column + j * NDIM] = sums[i][j];
}
