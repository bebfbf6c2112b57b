package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/compare"
)

// maxLevels bounds the concurrencies on a page.
const maxLevels = 16

// sample is the levels that a page shows, with a sentence about the others.
type sample[T any] struct {
	Shown   []T
	Omitted string
}

// thin keeps at most maxLevels levels: the first, the last, the one that fails most, and an even spread.
func thin[T any](levels []T, describe func(T) (concurrency int, failed analyzer.Rate)) sample[T] {
	if len(levels) <= maxLevels {
		return sample[T]{Shown: levels}
	}
	kept, worst, highest := map[int]bool{}, 0, 0.0
	for i := range maxLevels - 1 {
		kept[i*(len(levels)-1)/(maxLevels-2)] = true
	}
	for i, level := range levels {
		_, failed := describe(level)
		if failed.Share() > highest {
			worst, highest = i, failed.Share()
		}
	}
	kept[worst] = true
	var some sample[T]
	var omitted []string
	for i, level := range levels {
		concurrency, _ := describe(level)
		if kept[i] {
			some.Shown = append(some.Shown, level)
		} else {
			omitted = append(omitted, strconv.Itoa(concurrency))
		}
	}
	some.Omitted = fmt.Sprintf("This page shows %d of the %d levels, and the text and JSON reports have them all. It leaves out concurrency %s.",
		len(some.Shown), len(levels), inWords(omitted))
	return some
}

func someLevels(levels []analyzer.Level) sample[analyzer.Level] {
	return thin(levels, func(l analyzer.Level) (int, analyzer.Rate) { return l.Concurrency, leadOf(l).Failed })
}

func someRows(rows []compare.Row) sample[compare.Row] {
	return thin(rows, func(r compare.Row) (int, analyzer.Rate) { return r.Concurrency, r.Last().Failed })
}

// gauge is a rate and its interval, on an axis from 0 to 100%.
type gauge struct {
	Share    fraction
	Interval bar
}

func newGauge(r analyzer.Rate) gauge {
	return gauge{fraction(r.Share()), bar{Left: fraction(r.Low), Right: fraction(r.High)}}
}

// sizeBar is a value's size as a share of the largest.
type sizeBar struct {
	Note  string
	Size  int
	Share fraction
}

// growthChart draws the sizes of a witness's values, since their times say nothing about growth.
func growthChart(lanes []analyzer.Lane) []sizeBar {
	var bars []sizeBar
	largest := 1
	for _, lane := range lanes[:min(len(lanes), maxWitnessLanes)] {
		for _, c := range lane.Calls[:min(len(lane.Calls), maxLaneCalls)] {
			bars, largest = append(bars, sizeBar{Note: c.Note, Size: c.Size}), max(largest, c.Size)
		}
	}
	for i := range bars {
		bars[i].Share = fraction(bars[i].Size) / fraction(largest)
	}
	return bars
}

// histogram is the requests and failures in each period.
type histogram struct {
	Columns         []column
	Peak            int
	From, To, Width string
}

type column struct {
	Requests, Failed fraction // of the peak
	Title            string
}

// newHistogram returns nil if there are too few requests to show a trend.
func newHistogram(periods []analyzer.Period) *histogram {
	const fewest = 10
	h, total := new(histogram), 0
	for _, p := range periods {
		h.Peak, total = max(h.Peak, p.Requests), total+p.Requests
	}
	if len(periods) < 2 || total < fewest {
		return nil
	}
	width, layout := periods[1].Start.Sub(periods[0].Start), time.DateTime
	if width < time.Second {
		layout += ".000"
	}
	stamp := func(t time.Time) string { return t.UTC().Format(layout) }
	h.From, h.To, h.Width = stamp(periods[0].Start), stamp(periods[len(periods)-1].Start.Add(width)), Duration(width)
	for _, p := range periods {
		h.Columns = append(h.Columns, column{
			fraction(p.Requests) / fraction(h.Peak), fraction(p.Failed) / fraction(h.Peak),
			fmt.Sprintf("%s: %d of %d failed", stamp(p.Start), p.Failed, p.Requests),
		})
	}
	return h
}

// plot is a line chart with a step for each concurrency.
type plot struct {
	Title  string
	X, Y   []tick
	Series []series
}

type tick struct {
	At    fraction
	Label string
}

type series struct {
	Name   string
	Points []point
}

// point is measured from the top left, and has a line back to the point before it.
type point struct {
	X, Y, BackX, BackY fraction
	Label              string
}

// curve holds a value for each concurrency, or NaN where there is none.
type curve struct {
	name   string
	values []float64
}

func newPlot(title string, concurrency []int, word func(float64) string, least float64, curves ...curve) plot {
	top := least
	for _, c := range curves {
		for _, v := range c.values {
			if v > top {
				top = v
			}
		}
	}
	top = roundUp(top)
	p := plot{Title: title, Y: []tick{{0, word(top)}, {0.5, word(top / 2)}, {1, "0"}}}
	x := func(i int) fraction { return (fraction(i) + 0.5) / fraction(len(concurrency)) }
	const room = 10 // for labels on a phone
	for i := 0; i < len(concurrency); i += 1 + len(concurrency)/room {
		p.X = append(p.X, tick{x(i), strconv.Itoa(concurrency[i])})
	}
	for _, c := range curves {
		s := series{Name: c.name}
		for i, v := range c.values {
			if math.IsNaN(v) {
				continue
			}
			y := fraction(1 - v/top)
			back := point{X: x(i), Y: y}
			if len(s.Points) > 0 {
				back = s.Points[len(s.Points)-1]
			}
			s.Points = append(s.Points, point{x(i), y, back.X, back.Y, word(v)})
		}
		p.Series = append(p.Series, s)
	}
	return p
}

// roundUp returns the next number whose half is also round.
func roundUp(v float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(v)))
	steps := []float64{1, 2, 3, 4, 6, 8, 10}
	i, _ := slices.BinarySearch(steps, v/unit)
	return unit * steps[min(i, len(steps)-1)]
}

func latencyPlot(title string, concurrency []int, curves ...curve) plot {
	word := func(ns float64) string { return Duration(time.Duration(ns)) }
	return newPlot(title, concurrency, word, float64(time.Millisecond), curves...)
}

func ratePlot(title string, concurrency []int, curves ...curve) plot {
	return newPlot(title, concurrency, Percent, 0.01, curves...)
}

func latencyValue(d time.Duration) float64 {
	if d == 0 {
		return math.NaN()
	}
	return float64(d)
}

func rateValue(r analyzer.Rate) float64 {
	if r.Total == 0 {
		return math.NaN()
	}
	return r.Share()
}

// levelCurve takes one value from each level.
func levelCurve(name string, levels []analyzer.Level, value func(analyzer.Level) float64) curve {
	c := curve{name: name}
	for _, l := range levels {
		c.values = append(c.values, value(l))
	}
	return c
}

func concurrencies(levels []analyzer.Level) []int {
	list := make([]int, len(levels))
	for i, l := range levels {
		list[i] = l.Concurrency
	}
	return list
}

// queueCharts shows saturation: throughput stops growing, and latency does not.
func queueCharts(levels []analyzer.Level) []plot {
	throughput := levelCurve("successful requests per second", levels, func(l analyzer.Level) float64 { return l.Throughput })
	return []plot{newPlot("Throughput", concurrencies(levels), perSecond, 1, throughput), loadLatency(levels)}
}

func loadLatency(levels []analyzer.Level) plot {
	return latencyPlot("Latency", concurrencies(levels),
		levelCurve("p50", levels, func(l analyzer.Level) float64 { return latencyValue(leadOf(l).P50) }),
		levelCurve("p95", levels, func(l analyzer.Level) float64 { return latencyValue(leadOf(l).P95) }))
}

// loadCharts draws whole failure rates. A line for each way of failing would show only a part of them.
func loadCharts(levels []analyzer.Level) []plot {
	failed := []curve{levelCurve(leadOf(levels[0]).Name, levels, func(l analyzer.Level) float64 { return rateValue(leadOf(l).Failed) })}
	if slices.ContainsFunc(levels, func(l analyzer.Level) bool { return l.Handshakes != nil && l.Handshakes.Failed.Count > 0 }) {
		failed = append(failed, levelCurve("handshakes", levels, func(l analyzer.Level) float64 {
			if l.Handshakes == nil {
				return math.NaN()
			}
			return rateValue(l.Handshakes.Failed)
		}))
	}
	return []plot{ratePlot("Failure rate", concurrencies(levels), failed...), loadLatency(levels)}
}

func comparisonCharts(levels []compare.Row) []plot {
	var concurrency []int
	p95, failed := make([]curve, len(levels[0].Cells)), make([]curve, len(levels[0].Cells))
	for _, row := range levels {
		concurrency = append(concurrency, row.Concurrency)
		for i, cell := range row.Cells {
			p95[i] = curve{laneName(i), append(p95[i].values, latencyValue(cell.P95))}
			failed[i] = curve{laneName(i), append(failed[i].values, rateValue(cell.Failed))}
		}
	}
	return []plot{ratePlot("Failure rate", concurrency, failed...), latencyPlot("Latency, p95", concurrency, p95...)}
}
