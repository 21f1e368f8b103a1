int main(void) {
    int answer = 1;
#pragma omp target map(tofrom : answer)
    answer -= 1;
    return answer;
}
