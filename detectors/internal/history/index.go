package history

import (
	"cmp"
	"maps"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Limits on the names of one agent. Kinds and tools beyond them are pooled, so
// they still count; marks beyond them are dropped.
const (
	MaxKinds = 128
	MaxTools = 512
	maxCells = 8192
	maxMarks = 1024
)

// The kinds that are not a stated task type.
const (
	// Untyped holds tasks with no type, and types beyond the limit.
	Untyped = ""
	// Lone holds calls that belong to no task. Its name is not valid UTF-8, so no stated task type can collide with
	// it.
	Lone = "\xff"
)

// Pool stands for all the tools beyond the limit.
var Pool = record.Tool{Name: "(other tools)"}

// Facet is one thing that is tallied about the tasks of a cell.
type Facet int

// The facets. Each task is one observation of those that it shows.
const (
	Tasks   Facet = iota // every task; the value is its number of calls
	Cost                 // the logarithm of the task's weighted tokens
	Hits                 // 1 if a return had a sanitiser hit
	Size                 // the logarithm of the largest return
	Sent                 // the logarithm of the bytes sent out
	Tokens               // the task's weighted tokens; only Sum is meaningful
	Success              // 1 if the task succeeded
	Called               // tasks with a tool call
	facets
)

// Cell holds the series of one kind of task, or of those that used one tool.
type Cell struct {
	Kind   *Kind
	Series [facets]Series
}

// Kind is one type of task. Tasks are compared only with others of their kind.
type Kind struct {
	Name string
	// All covers every task of the kind.
	All Cell
}

// Row holds one tool's cells.
type Row struct {
	Tool  record.Tool
	Cells []*Cell
	// Routes are the sets of tools, used together in a task, that include Tool. They are sorted by hash.
	Routes []*ToolSet
}

// Route returns the route with a hash if it holds the row's tool, or nil.
func (r *Row) Route(hash uint64) *ToolSet {
	if i, ok := r.search(hash); ok {
		return r.Routes[i]
	}
	return nil
}

func (r *Row) search(hash uint64) (int, bool) {
	return slices.BinarySearchFunc(r.Routes, hash, func(s *ToolSet, hash uint64) int { return cmp.Compare(s.Hash, hash) })
}

// ToolSet is the set of tools behind a Route mark.
type ToolSet struct {
	Hash   uint64
	Series Series
	Tools  []record.Tool
}

// Class says what a Mark's label is, such as a version or a model.
type Class int

// The classes of mark.
const (
	Activity Class = iota // tasks with a span that ended in the minute
	Version               // tasks by service.version
	Model                 // tasks by model
	Route                 // tasks by the set of tools that they used; the value is as for Cost
	CostBand              // tasks by cost, in logarithmic bands
	Sampled               // tasks that stand for several, by their weight
	classes
)

// Mark labels tasks by a name or a number.
type Mark struct {
	Name   string
	Number uint64
}

// Index assigns series to names.
type Index struct {
	// Kinds, Rows and each row's cells are sorted by name, so that results do not depend on the order of arrival. All
	// is the row for the whole agent, with each Kind's All cell.
	Kinds []*Kind
	Rows  []*Row
	All   Row
	Marks [classes]map[Mark]Series

	rows  map[record.Tool]*Row
	cells int
	last  Series
	free  []Series
}

// Kind returns the stratum of a task type. Only with create is one ever added,
// and without it the result may be nil.
func (x *Index) Kind(name string, create bool) *Kind {
	i, ok := slices.BinarySearchFunc(x.Kinds, name, func(k *Kind, name string) int { return cmp.Compare(k.Name, name) })
	switch {
	case ok:
		return x.Kinds[i]
	case name != Untyped && name != Lone && (!create || len(x.Kinds) >= MaxKinds):
		return x.Kind(Untyped, create)
	case !create:
		return nil
	}
	k := &Kind{Name: name}
	k.All.Kind = k
	x.Kinds, x.All.Cells = slices.Insert(x.Kinds, i, k), slices.Insert(x.All.Cells, i, &k.All)
	return k
}

// Row returns a tool's row, or nil.
func (x *Index) Row(tool record.Tool) *Row { return x.rows[tool] }

// Cell returns the cell of a tool in a kind, or the Pool's. As for Kind, it may
// be nil without create.
func (x *Index) Cell(kind *Kind, tool record.Tool, create bool) *Cell {
	row, at := x.rows[tool], 0
	if row != nil {
		var ok bool
		at, ok = slices.BinarySearchFunc(row.Cells, kind.Name, func(c *Cell, name string) int { return cmp.Compare(c.Kind.Name, name) })
		if ok {
			return row.Cells[at]
		}
	}
	full := x.cells >= maxCells || row == nil && len(x.Rows) >= MaxTools
	switch {
	case tool != Pool && (full || !create):
		return x.Cell(kind, Pool, create)
	case !create:
		return nil
	case row == nil:
		row = x.addRow(tool)
	}
	x.cells++
	row.Cells = slices.Insert(row.Cells, at, &Cell{Kind: kind})
	return row.Cells[at]
}

func (x *Index) addRow(tool record.Tool) *Row {
	if x.rows == nil {
		x.rows = map[record.Tool]*Row{}
	}
	row := &Row{Tool: tool}
	i, _ := slices.BinarySearchFunc(x.Rows, tool, func(r *Row, t record.Tool) int { return CompareTools(r.Tool, t) })
	x.rows[tool], x.Rows = row, slices.Insert(x.Rows, i, row)
	return row
}

// CompareTools orders tools by server and name.
func CompareTools(a, b record.Tool) int {
	return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Name, b.Name))
}

// Facet returns the series of one facet of a cell.
func (x *Index) Facet(c *Cell, f Facet, create bool) Series {
	if c.Series[f] == 0 && create {
		c.Series[f] = x.allocate()
	}
	return c.Series[f]
}

// Mark returns the series of a mark, or zero if it has none.
func (x *Index) Mark(class Class, m Mark, create bool) Series {
	series, ok := x.Marks[class][m]
	if ok || !create || len(x.Marks[class]) >= maxMarks {
		return series
	}
	if x.Marks[class] == nil {
		x.Marks[class] = map[Mark]Series{}
	}
	series = x.allocate()
	x.Marks[class][m] = series
	return series
}

// Route is Mark for a set of tools with the given hash.
func (x *Index) Route(hash uint64, tools []record.Tool, create bool) Series {
	series := x.Mark(Route, Mark{Number: hash}, false)
	if series != 0 || !create {
		return series
	}
	if series = x.Mark(Route, Mark{Number: hash}, true); series == 0 {
		return 0
	}
	set := &ToolSet{hash, series, slices.Clone(tools)}
	for _, tool := range tools {
		if row := x.rows[tool]; row != nil {
			i, _ := row.search(hash)
			row.Routes = slices.Insert(row.Routes, i, set)
		}
	}
	return series
}

func (x *Index) allocate() Series {
	if n := len(x.free); n > 0 {
		series := x.free[n-1]
		x.free = x.free[:n-1]
		return series
	}
	x.last++
	return x.last
}

// sweep forgets the names that have no tallies left.
func (x *Index) sweep(hours buckets) {
	live := make([]bool, x.last+1)
	for _, hour := range hours {
		for _, series := range hour.series {
			live[series] = true
		}
	}
	x.free = x.free[:0]
	for series := x.last; series > 0; series-- {
		if !live[series] {
			x.free = append(x.free, series)
		}
	}
	used := map[*Kind]bool{}
	empty := func(c *Cell) bool {
		for f, series := range c.Series {
			if !live[series] {
				c.Series[f] = 0
			}
		}
		if c.Series != [facets]Series{} {
			used[c.Kind] = true
			return false
		}
		return true
	}
	x.cells = 0
	for _, row := range x.Rows {
		row.Cells = slices.DeleteFunc(row.Cells, empty)
		row.Routes = slices.DeleteFunc(row.Routes, func(s *ToolSet) bool { return !live[s.Series] })
		x.cells += len(row.Cells)
	}
	x.Rows = slices.DeleteFunc(x.Rows, func(r *Row) bool { return len(r.Cells) == 0 })
	maps.DeleteFunc(x.rows, func(_ record.Tool, r *Row) bool { return len(r.Cells) == 0 })
	x.All.Cells = slices.DeleteFunc(x.All.Cells, func(c *Cell) bool { return empty(c) && !used[c.Kind] })
	x.Kinds = slices.DeleteFunc(x.Kinds, func(k *Kind) bool { return !used[k] })
	for _, marks := range x.Marks {
		maps.DeleteFunc(marks, func(_ Mark, series Series) bool { return !live[series] })
	}
}
