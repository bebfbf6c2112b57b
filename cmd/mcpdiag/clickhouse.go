package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/clickhouse"
)

// tableFlags name a table of spans in ClickHouse.
type tableFlags struct {
	url, database, table string
	maxSpans             int
}

func (f *tableFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "clickhouse", "", "read the Collector's table of traces through the ClickHouse HTTP interface at `URL`")
	cmd.Flags().StringVar(&f.database, "database", "", "the `NAME` of the database in ClickHouse, if it is not \"default\"")
	cmd.Flags().StringVar(&f.table, "table", clickhouse.DefaultTable, "the `NAME` of the table in ClickHouse")
	cmd.Flags().IntVar(&f.maxSpans, "max-spans", clickhouse.DefaultMaxSpans, "fetch at most `N` suspect spans from ClickHouse")
}

func (f *tableFlags) check(cmd *cobra.Command) error {
	for _, name := range []string{"database", "table", "max-spans"} {
		if f.url == "" && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s needs --clickhouse", name)
		}
	}
	if f.maxSpans <= 0 || f.maxSpans > clickhouse.MostSpans {
		return fmt.Errorf("--max-spans must be from 1 to %d", clickhouse.MostSpans)
	}
	return nil
}

// readTable fills e from ClickHouse.
func (f *analyzeFlags) readTable(cmd *cobra.Command, e *evidence) error {
	now := diag.TimeOf(time.Now())
	request := clickhouse.Request{
		URL: f.table.url, Database: f.table.database, Table: f.table.table, MaxSpans: f.table.maxSpans,
		Service: f.service, Window: clickhouse.Window{From: max(now.Add(-f.since), 0), To: now},
	}
	if f.session != "" {
		pseudonym, _ := diag.ParseID([]byte(f.session))
		request.Sessions = []diag.ID{diag.Pseudonym(f.session), pseudonym}
	}
	result, err := clickhouse.Read(cmd.Context(), request)
	if err != nil {
		return err
	}
	result.Skew = e.Skew
	e.Reader, e.capped = result.Reader, result.Capped
	if result.Capped {
		e.Notify("the window has more than %d suspect spans, so this report covers only %s. Raise --max-spans to cover more", f.table.maxSpans, result.Window)
	}
	e.Notify("ClickHouse screened %d spans, and %d of them were fetched", result.Spans, result.Fetched)
	return nil
}
