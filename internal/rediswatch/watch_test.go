package rediswatch_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/internal/rediswatch"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

const sessionID = "0f8fad5b-d9cb-469f-a165-70867728950e"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// watchWhile returns the evidence and the notices of a watch. Neither may hold a canary.
func watchWhile(t *testing.T, w *rediswatch.Watcher, work func()) (*diag.History, []string) {
	t.Helper()
	check(t, w.Start(background))
	work()
	notices := w.Stop(background)
	var saved bytes.Buffer
	check(t, w.Save(&saved))
	if text := fmt.Sprint(notices, &saved); strings.Contains(text, canary) || strings.Contains(text, sessionID) {
		t.Errorf("a secret came out: %s", text)
	}
	history := new(diag.History)
	w.AddTo(history)
	return history, notices
}

// spell lists the calls as "write read! inspection!", where ! marks a miss.
func spell(h *diag.History) string {
	var words []string
	for _, op := range h.Ops.All() {
		word := op.Kind.String()
		if op.Is(diag.Inspection) {
			word = "inspection"
		}
		if op.Is(diag.Miss) {
			word += "!"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func wantCalls(t *testing.T, h *diag.History, want string) {
	t.Helper()
	if got := spell(h); got != want {
		t.Errorf("got the calls %q, want %q", got, want)
	}
}

func refusal() diag.Request {
	now := diag.TimeOf(time.Now())
	return diag.Request{Start: now, End: now, Method: "ping", Outcome: diag.SessionNotFound}
}

func TestKeepsOnlyItsOwnKeys(t *testing.T) {
	node := redistest.Start(t)
	client, w := node.Client(t), newWatcher(t, node, node)
	h, notices := watchWhile(t, w, func() {
		client.Get(background, "sess\"\xff"+sessionID) // before the id is known
		client.Set(background, "sess\"\xff"+sessionID, canary, 0)
		client.Set(background, "sess:another-user-of-the-server", sessionID, 0)
		client.Set(background, "cart:100000012", canary, 0)
		client.Set(background, "user:42", canary, 0)
		w.Session(sessionID)
		w.Handle("10000001")
		w.Handle("42")
		client.Del(background, "cart:10000001", "cart:100000012")
		w.Failed(background, refusal(), sessionID)
	})
	wantCalls(t, h, "read! write delete inspection")
	wantNotice(t, notices, "shorter than 8 characters")
}

func TestLostInitializeAdoptsNoStranger(t *testing.T) {
	for value, want := range map[string]string{`{"client":"mcpdiag"}`: "write", `{"client":"other"}`: ""} {
		node := redistest.Start(t)
		client, w := node.Client(t), newWatcher(t, node)
		h, _ := watchWhile(t, w, func() {
			client.Set(background, "somebody-else", canary, 0)
			time.Sleep(20 * time.Millisecond)
			initialize := diag.Request{Start: diag.TimeOf(time.Now()), Method: "initialize", Outcome: diag.Dropped}
			time.Sleep(20 * time.Millisecond)
			client.Set(background, "sess:"+sessionID, value, 0)
			time.Sleep(20 * time.Millisecond)
			initialize.End = diag.TimeOf(time.Now())
			w.Failed(background, initialize, "")
		})
		wantCalls(t, h, want)
	}
}

// signIn returns a watcher for one URL.
func signIn(t *testing.T, url, password string, roots *x509.CertPool) *rediswatch.Watcher {
	w, err := rediswatch.New(rediswatch.Config{URLs: []string{url}, Password: password, Roots: roots})
	check(t, err)
	return w
}

func TestSendsOnlyWhatItSays(t *testing.T) {
	node := redistest.Start(t, "--user", "watcher", "on", ">"+canary, "~sess:*", "+info", "+monitor", "+pttl", "+select")
	client := redis.NewClient(&redis.Options{Addr: node.Addr, DB: 3})
	defer client.Close()
	client.Set(background, "warm-up", "", 0)
	client.ConfigResetStat(background)
	w := signIn(t, "redis://watcher@"+node.Addr, canary, nil)
	h, notices := watchWhile(t, w, func() {
		w.Session(sessionID)
		client.Set(background, "sess:"+sessionID, canary, 0)
		w.Failed(background, refusal(), sessionID)
	})
	wantCalls(t, h, "write inspection")
	var commands []string
	for _, match := range regexp.MustCompile(`cmdstat_(\w+)`).FindAllStringSubmatch(client.Info(background, "commandstats").Val(), -1) {
		commands = append(commands, match[1])
	}
	slices.Sort(commands)
	if got := strings.Join(commands, " "); got != "auth config info monitor pttl select set" || len(notices) > 0 {
		t.Errorf("commands %s; notices %q", got, notices)
	}
	testenv.Await(t, "the watch's connections to close", func() bool { return infoNumber(client, "connected_clients") == 1 })
}

func TestSaysWhatIsDenied(t *testing.T) {
	node := redistest.Start(t, "--user", "info", "on", ">"+canary, "+info", "--user", "monitor", "on", ">"+canary, "+info", "+monitor")
	for user, want := range map[string]string{"info": "MONITOR is not available on Redis " + node.Addr, "monitor": "allow +pttl"} {
		w := signIn(t, "redis://"+user+":"+canary+"@"+node.Addr, "", nil)
		h, notices := watchWhile(t, w, func() {
			w.Session(sessionID)
			node.Client(t).Set(background, sessionID, canary, 0)
			w.Failed(background, refusal(), sessionID)
		})
		wantNotice(t, notices, want)
		if h.Readings.Len() < 2 {
			t.Errorf("%s: %d readings", user, h.Readings.Len())
		}
	}
}

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	locked := redistest.Start(t, "--requirepass", "right", "--user", "mute", "on", ">"+canary)
	noAuth := redistest.Start(t, "--requirepass", canary, "--rename-command", "AUTH", "") // its error quotes the arguments
	hangsUp := relay(t, "", nil)
	for url, want := range map[string]string{
		"redis://" + locked.Addr:                            "needs a password",
		"redis://:" + canary + "@" + locked.Addr:            "refused the user or the password",
		"redis://mute:" + canary + "@" + locked.Addr:        "may not run INFO",
		"redis://:" + canary + "@" + noAuth.Addr:            "cannot be watched",
		"redis://:" + canary + "@" + hangsUp.Addr:           "cannot be watched",
		"redis://:" + canary + "/x@" + locked.Addr:          "must look like",
		"redis://" + canary + "#x@" + locked.Addr:           "must look like",
		"redis://:" + canary + "%zz@" + locked.Addr:         "must look like",
		"redis://" + locked.Addr + "/" + canary:             "must look like",
		"redis://" + locked.Addr + "?" + canary + "=x":      "must look like",
		canary + ":" + canary + "@" + locked.Addr:           "must look like",
		"http://user:" + canary + "@" + locked.Addr + "/db": "must look like",
	} {
		w, err := rediswatch.New(rediswatch.Config{URLs: []string{url}})
		if err == nil {
			err = w.Start(background)
		}
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(strings.ToUpper(text), canary) {
			t.Errorf("%s: %v", url, err)
		}
	}
}

// certificate writes a self-signed certificate for the loopback address, with its key, to one file.
func certificate(t *testing.T) (path string, roots *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	public, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	text := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: public}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	path, roots = filepath.Join(t.TempDir(), "redis.pem"), x509.NewCertPool()
	check(t, os.WriteFile(path, text, 0o600))
	roots.AppendCertsFromPEM(text)
	return path, roots
}

func TestTLS(t *testing.T) {
	path, roots := certificate(t)
	port := testenv.FreePort(t)
	node := redistest.Start(t, "--tls-port", port, "--tls-cert-file", path, "--tls-key-file", path, "--tls-auth-clients", "no")

	err := signIn(t, "rediss://127.0.0.1:"+port, "", nil).Start(background)
	if !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Errorf("with an unknown authority: %v", err)
	}
	err = signIn(t, "rediss://"+node.Addr, "", roots).Start(background)
	if !strings.Contains(fmt.Sprint(err), "write redis://") {
		t.Errorf("on a port without TLS: %v", err)
	}
	w := signIn(t, "rediss://127.0.0.1:"+port, canary, roots) // a password that the node does not need does no harm
	h, _ := watchWhile(t, w, func() {
		w.Session(sessionID)
		node.Client(t).Set(background, sessionID, canary, 0)
	})
	wantCalls(t, h, "write")
}

func TestStopsMonitorThatFallsBehind(t *testing.T) {
	node := redistest.Start(t)
	var slow atomic.Bool
	far := relay(t, node.Addr, func(piece []byte) time.Duration {
		if slow.Load() && piece[0] == '+' { // only MONITOR's lines begin so
			return 2 * time.Second
		}
		return 0
	})
	client, w := node.Client(t), newWatcher(t, far)
	monitoring := func() bool { return strings.Contains(client.ClientList(background).Val(), "flags=O") }
	h, notices := watchWhile(t, w, func() {
		w.Session(sessionID)
		client.Set(background, sessionID, canary, 0)
		w.Failed(background, refusal(), sessionID)
		if !monitoring() {
			t.Error("MONITOR is not running")
		}
		slow.Store(true)
		testenv.Await(t, "MONITOR to stop", func() bool { return !monitoring() })
		client.Del(background, sessionID)
	})
	wantCalls(t, h, "write inspection")
	wantNotice(t, notices, "stopped early, because it fell behind")
	if first, last := h.Readings.At(0), h.Readings.At(h.Readings.Len()-1); !first.Logged || last.Logged {
		t.Errorf("the first reading is %+v, and the last %+v", first, last)
	}
}

func TestReplicaAlone(t *testing.T) {
	primary := redistest.Start(t)
	_, notices := watchWhile(t, newWatcher(t, redistest.StartReplica(t, primary)), func() {})
	wantNotice(t, notices, "is a replica of "+primary.Addr+", which was not given")
}
