static volatile int total;
int ring_up(int price);
static __attribute__((noinline)) int round_off(int price) {
    return total = price / 10 * 10;
}

int ring_up(int price) {
    total = round_off(price);
    return round_off(price + total) + 1;
}
