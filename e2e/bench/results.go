package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/oxideccm/oxide-ccm/e2e/harness"
)

// row is one measure of one scenario, with a value for each round of each contender.
type row struct {
	scenario, measure string
	values            map[string][]float64
}

type results []row

func (rs *results) add(scenario, measure, contender string, value float64) {
	i := slices.IndexFunc(*rs, func(r row) bool { return r.scenario == scenario && r.measure == measure })
	if i < 0 {
		i, *rs = len(*rs), append(*rs, row{scenario, measure, map[string][]float64{}})
	}
	(*rs)[i].values[contender] = append((*rs)[i].values[contender], value)
}

// cell gives a contender's median, the range of several rounds, and another's ratio to ours.
func (r row) cell(contender string) string {
	values := r.values[contender]
	if len(values) == 0 {
		return "-"
	}
	text := figure(harness.Median(values))
	if least, most := figure(slices.Min(values)), figure(slices.Max(values)); least != most {
		text += fmt.Sprintf(" [%s-%s]", least, most)
	}
	if own := r.values[ours]; contender != ours && len(own) > 0 && harness.Median(own) != 0 {
		text += fmt.Sprintf(" (%.2fx)", harness.Median(values)/harness.Median(own))
	}
	return text
}

func (rs results) print(w io.Writer, scenario string) {
	rows := slices.DeleteFunc(slices.Clone(rs), func(r row) bool { return r.scenario != scenario })
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintf(table, "\n%s\t%s\t%s\t%s\t%s\n", scenario, ours, floor, tuned, defaults)
	for _, r := range rows {
		_, _ = fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\n", r.measure, r.cell(ours), r.cell(floor), r.cell(tuned), r.cell(defaults))
	}
	_ = table.Flush()
}

func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
