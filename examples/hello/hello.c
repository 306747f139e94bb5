#include <stdio.h>

int main(void)
{
    char line[256];
    FILE *driver = fopen("/proc/driver/nvidia/version", "r");

    if (driver && fgets(line, sizeof line, driver))
        printf("Hello. %s", line);
    else
        puts("Hello. This machine has no NVIDIA driver.");
    return 0;
}
