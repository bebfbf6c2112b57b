//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

// cluster runs PostgreSQL's programs in a folder of its own.
type cluster struct {
	*testing.T
	bin, dir string
	owner    *syscall.Credential // PostgreSQL refuses to run as root
}

// startCluster returns the URLs of a primary and of its hot standby. Without
// PostgreSQL it skips the test, or fails it when CI=true.
func startCluster(t *testing.T) (primary, standby string) {
	c := &cluster{T: t, bin: findPrograms(t)}
	var err error
	c.dir, err = os.MkdirTemp("", "postgres") //nolint:usetesting,nolintlint // another user could not enter the parent of t.TempDir
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(c.dir) })
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		check(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		check(t, os.Chown(c.dir, uid, gid))
		c.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	c.run("initdb", "-D", "primary", "-U", "test", "-A", "trust", "--no-sync", "--no-locale")
	primary = c.start("primary")
	c.run("pg_basebackup", "-d", primary, "-D", "standby", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	return primary, c.start("standby")
}

func findPrograms(t *testing.T) string {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps them off the path
	slices.Reverse(installed)
	return filepath.Dir(testenv.Program(t, append(installed, "initdb")...))
}

func (c *cluster) run(program string, args ...string) {
	cmd := exec.Command(filepath.Join(c.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = c.dir, &syscall.SysProcAttr{Credential: c.owner}
	if output, err := cmd.CombinedOutput(); err != nil {
		c.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func (c *cluster) start(name string) (url string) {
	port := testenv.FreePort(c.T)
	options := fmt.Sprintf("-p %s -h 127.0.0.1 -c unix_socket_directories= -c fsync=off -c shared_buffers=16MB", port)
	c.run("pg_ctl", "start", "-D", name, "-l", name+".log", "-o", options)
	c.Cleanup(func() { c.run("pg_ctl", "stop", "-D", name, "-m", "immediate") })
	return fmt.Sprintf("postgres://test@127.0.0.1:%s/postgres?sslmode=disable", port)
}

// await polls a query on the reader until it returns true.
func await(t *testing.T, db carts, query string, args ...any) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for done := false; !done; time.Sleep(time.Millisecond) {
		check(t, db.reader.QueryRow(ctx, query, args...).Scan(&done))
	}
}

// catchUp returns once the standby has every write so far.
func catchUp(t *testing.T, db carts) {
	t.Helper()
	var position string
	check(t, db.primary.QueryRow(t.Context(), `SELECT pg_current_wal_flush_lsn()::text`).Scan(&position))
	await(t, db, `SELECT pg_last_wal_replay_lsn() >= $1::pg_lsn`, position)
}

// stall runs do while the standby replays nothing.
func stall(t *testing.T, db carts, do func()) {
	t.Helper()
	await(t, db, `SELECT pg_wal_replay_pause() IS NOT NULL`)
	await(t, db, `SELECT pg_get_wal_replay_pause_state() = 'paused'`)
	do()
	await(t, db, `SELECT pg_wal_replay_resume() IS NOT NULL`)
	catchUp(t, db)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
