# Makes a Markdown table of the lines that `run` measures: kernel, size and native seconds, then
# seconds and wave instructions on gfx90a with one and two cores, on gfx1100 likewise, and checked.
BEGIN {
    print "| Kernel | Native, ms | gfx90a ÷ native | gfx1100 ÷ native | gfx90a speed-up | gfx1100 speed-up" \
        " | gfx90a M/s | gfx1100 M/s | Checked |"
    print "|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    figures = "| %.2f | %.2f | %.2f | %.2f | %.0f | %.0f | %.2f |\n"
}

{
    v[1] = $6 / $3; v[2] = $10 / $3
    v[3] = $4 / $6; v[4] = $8 / $10
    v[5] = $5 / $4 / 1e6; v[6] = $9 / $8 / 1e6
    v[7] = $12 / $6
    printf "| %s, %s | %.2f " figures, $1, $2, $3 * 1000, v[1], v[2], v[3], v[4], v[5], v[6], v[7]
    for (i in v) logs[i] += log(v[i])
}

END {
    for (i in v) v[i] = exp(logs[i] / NR)
    printf "| **Geometric mean** | " figures, v[1], v[2], v[3], v[4], v[5], v[6], v[7]
}
