# Usage: gnuplot -c plot.gp TABLE >FILE.svg
#
# Plots the ratios to other transports from the table that `compare --table` wrote.
set terminal svg size 820,860 font "sans,12" background "white" noenhanced
set datafile separator tab
set title "netio's speed over each peer's"
set xlabel "above 1, netio is the faster"
set logscale x 2
set xrange [0.1:32]
set yrange [*:*] reverse noextend
set offsets 0, 0, 0.5, 0.5
set ytics scale 0
set xtics (0.25, 0.5, 1, 2, 4, 8, 16)
set grid xtics
unset key
rows = "<grep -Ev '\t(self|fixed)\t' ".ARG1
plot rows using 3:0:($3 < 1 ? $3 : 1):($3 < 1 ? 1 : $3):($0 - 0.35):($0 + 0.35):($3 < 1 ? 0xd55e00 : 0x0072b2) \
        :ytic(strcol(1).", against ".strcol(2)) with boxxyerror fill solid noborder linecolor rgb variable, \
    rows using ($3 < 1 ? 1 : $3):0:(sprintf("%.2f", $3)) with labels left offset 0.5,0
