# Makes a Markdown table of the lines that `run` measures: kernel, size and native seconds; then a
# call's seconds and wave instructions, and the first's seconds, on gfx90a with one and two cores, on
# gfx1100 likewise, and checked on one core; then the native seconds beside another copy.
BEGIN {
    print "| Kernel | Native, ms | gfx90a ÷ native | gfx1100 ÷ native | gfx90a speed-up | gfx1100 speed-up" \
        " | Native speed-up | gfx90a M/s | gfx1100 M/s | Checked | First call, ms |"
    print "|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|"
    figures = "| %.2f | %.2f | %.2f | %.2f | %.2f | %.0f | %.0f | %.2f | "
}

{
    v[1] = $7 / $3; v[2] = $13 / $3
    v[3] = $4 / $7; v[4] = $10 / $13; v[5] = 2 * $3 / $19
    v[6] = $5 / $4 / 1e6; v[7] = $11 / $10 / 1e6
    v[8] = $16 / $4
    printf "| %s, %s | %.2f " figures "%.0f |\n", $1, $2, $3 * 1000, v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8],
        ($9 - $7) * 1000
    for (i in v) logs[i] += log(v[i])
}

END {
    for (i in v) v[i] = exp(logs[i] / NR)
    printf "| **Geometric mean** | " figures "|\n", v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8]
}
