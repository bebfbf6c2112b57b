package goredis_test

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

func ExampleInstrument() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	goredis.Instrument(client)

	// Under httpmw.NewHandler, pass the request's context.
	if err := client.Set(context.Background(), "session:42", "state", time.Hour).Err(); err != nil {
		log.Fatal(err)
	}
}

func ExampleNewLocker() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	store := storewrap.Wrap(goredis.NewStore(client))
	locks := goredis.NewLocker(client, "myserver:", storewrap.LockLimits{})

	err := storewrap.Update(context.Background(), store, locks, "session:42", time.Hour,
		func(state []byte, _ bool) ([]byte, error) { return append(state, '!'), nil })
	if err != nil {
		log.Fatal(err)
	}
}
