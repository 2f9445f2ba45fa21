# Turns "title|runtime|nanoseconds calls copies waits [KiB]" lines, from any number of rounds, into
# Markdown. Each figure is the best of its rounds, and "-" is a case that was not measured.
BEGIN { FS = "|"; llvm_count = split("llvm-16 llvm-16-old llvm-19 llvm-22", llvm, " ") }

function keep(kind, value,    key) {
    key = $1 SUBSEP $2 SUBSEP kind
    if (value != "-" && value != "" && (!(key in best) || value + 0 < best[key])) best[key] = value + 0
}

{
    if (!($1 in seen)) { seen[$1]; titles[++title_count] = $1 }
    split($3, figures, " ")
    keep("time", figures[1]); keep("calls", figures[2]); keep("copies", figures[3])
    keep("waits", figures[4]); keep("memory", figures[5])
}

function get(title, runtime, kind) {
    return (title, runtime, kind) in best ? best[title, runtime, kind] : "-"
}

function least_of_llvm(title, kind,    i, value, least) {
    least = "-"
    for (i = 1; i <= llvm_count; i++) {
        value = get(title, llvm[i], kind)
        if (value != "-" && (least == "-" || value < least)) least = value
    }
    return least
}

function show(value, kind) {
    if (value == "-") return value
    if (kind == "memory") return sprintf("%.1f MB", value / 1024)
    if (value >= 1e6) return sprintf("%.1f ms", value / 1e6)
    if (value >= 1e4) return sprintf("%.0f us", value / 1e3)
    return sprintf("%.0f", value)
}

function ratio(theirs, ours) { return theirs == "-" || ours == "-" ? "-" : sprintf("%.1fx", theirs / ours) }

function row(title, kind, columns, subject, rivals,    names, count, i, line) {
    if (get(title, subject, kind) == "-") return
    count = split(columns, names, " ")
    line = "| " title (kind == "memory" ? ", peak memory" : "")
    for (i = 1; i <= count; i++) line = line " | " show(get(title, names[i], kind), kind)
    count = split(rivals, names, " ")
    for (i = 1; i <= count; i++)
        line = line " | " ratio(names[i] == "best" ? least_of_llvm(title, kind) : get(title, names[i], kind), get(title, subject, kind))
    print line " |"
}

function table(caption, heading, columns, subject, rivals,    rule, i) {
    rule = heading; gsub(/[^|]+/, "--:", rule); sub(/--:/, "---", rule)
    printf "\n%s\n\n%s\n%s\n", caption, heading, rule
    for (i = 1; i <= title_count; i++) {
        row(titles[i], "time", columns, subject, rivals)
        row(titles[i], "memory", columns, subject, rivals)
    }
}

function counts(title, runtime,    kinds, i, value, line) {
    split("calls copies waits", kinds, " ")
    for (i = 1; i <= 3; i++) {
        value = runtime == "best" ? least_of_llvm(title, kinds[i]) : get(title, runtime, kinds[i])
        line = line (i > 1 ? " / " : "") value
    }
    return line
}

# The table of docs/performance.md, which leaves out the cases that only repeat another.
function headline(    t, title, kind, line, ours) {
    print "\nThe headline, in nanoseconds unless marked:\n"
    print "| Case | Fastest LLVM | omprtl | Floor | LLVM / omprtl | omprtl / floor | HSA calls / copies / waits |"
    print "|---|--:|--:|--:|--:|--:|--:|"
    for (t = 1; t <= title_count; t++) {
        title = titles[t]
        if (title ~ /32 present|64 MB|among 10\^4|of 2 threads|update from|with 2,000/) continue
        for (kind = "time"; kind != ""; kind = kind == "time" && title ~ /one region$/ ? "memory" : "") {
            if ((ours = get(title, "omprtl", kind)) == "-") continue
            line = "| " title (kind == "memory" ? ", peak memory" : "") " | " show(least_of_llvm(title, kind), kind)
            line = line " | " show(ours, kind) " | " show(get(title, "floor", kind), kind)
            line = line " | " ratio(least_of_llvm(title, kind), ours) " | " ratio(ours, get(title, "floor", kind))
            print line " | " (get(title, "omprtl", "calls") == "-" ? "-" : counts(title, "omprtl")) " |"
        }
    }
}

END {
    headline()
    table("Our libomptarget beside each LLVM:",
        "| Case | LLVM 16 | 16, old plugin | LLVM 19 | LLVM 22 | omprtl | Floor | Fastest LLVM / omprtl |",
        "llvm-16 llvm-16-old llvm-19 llvm-22 omprtl floor", "omprtl", "best")
    table("Our plugin under LLVM 16's libomptarget, whose own time is in every row but the last five:",
        "| Case | Default plugin | Old plugin | Our plugin | Default / ours | Old / ours |",
        "llvm-16 llvm-16-old plugin", "plugin", "llvm-16 llvm-16-old")
    if (get(titles[1], "omprtl", "calls") == "-" && get(titles[1], "plugin", "calls") == "-") exit
    printf "\nHSA calls / copies / waits for each operation:\n\n"
    print "| Case | Fewest of any LLVM | omprtl | Our plugin under 16 |\n|---|--:|--:|--:|"
    for (t = 1; t <= title_count; t++)
        if (get(titles[t], "omprtl", "calls") != "-")
            print "| " titles[t] " | " counts(titles[t], "best") " | " counts(titles[t], "omprtl") " | " counts(titles[t], "plugin") " |"
}
