package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/oxideccm/oxide-ccm/e2e/harness"
)

// plot draws the join times against the number of Nodes. Both axes are
// logarithmic, so time that is linear in the Nodes is parallel to the dashed line.
func (rs results) plot() string {
	x := func(nodes float64) float64 { return 70 + 400*math.Log(nodes/200)/math.Log(6000.0/200) }
	y := func(seconds float64) float64 { return 300 - 270*math.Log(seconds/0.3)/math.Log(300/0.3) }
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }

	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="620" height="350" font-family="sans-serif" font-size="13">`)
	draw(`<rect width="620" height="350" fill="white"/>`)
	draw(`<text x="270" y="342" text-anchor="middle">Nodes joining at once</text>`)
	draw(`<text x="70" y="18">Time until all are initialized (log scales; dashed is linear)</text>`)
	for _, seconds := range []float64{1, 3, 10, 30, 100, 300} {
		draw(`<path d="M70 %.1fH470" stroke="#ddd"/><text x="62" y="%.1f" text-anchor="end">%g s</text>`, y(seconds), y(seconds)+4, seconds)
	}
	for _, nodes := range []float64{250, 1000, 2500, 5000} {
		draw(`<path d="M%.1f 30V300" stroke="#ddd"/><text x="%.1f" y="318" text-anchor="middle">%g</text>`, x(nodes), x(nodes), nodes)
	}
	draw(`<path d="M%.1f %.1fL%.1f %.1f" stroke="#999" stroke-dasharray="4"/>`, x(250), y(0.35), x(5000), y(7))
	for i, contender := range []string{defaults, tuned, ours, floor} {
		color, points := []string{"#b35806", "#8073ac", "#1b7837", "#555555"}[i], ""
		for _, r := range rs {
			var nodes float64
			if _, err := fmt.Sscanf(r.scenario, "join-%g", &nodes); err == nil && r.measure == secondsToJoin && len(r.values[contender]) > 0 {
				seconds := harness.Median(r.values[contender])
				points += fmt.Sprintf("%.1f,%.1f ", x(nodes), y(seconds))
				draw(`<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`, x(nodes), y(seconds), color)
			}
		}
		if points != "" {
			draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.TrimSpace(points), color)
			draw(`<text x="485" y="%d" fill="%s">%s</text>`, 110+20*i, color, contender)
		}
	}
	draw(`</svg>`)
	return svg.String()
}
