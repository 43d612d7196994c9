package auth

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// keyFetchGap keeps strangers, who can name any key, from flooding the identity provider through a broker.
const keyFetchGap = time.Second

// keySet is the keys that sign tokens (RFC 7517). It is fetched again when it is old, and when a token names a key that
// it lacks, which is how a rotation shows. While its source is down, the last keys hold.
type keySet struct {
	source endpoint
	ageMax time.Duration
	log    *slog.Logger

	current atomic.Pointer[fetchedKeys]

	fetching sync.Mutex // spans a fetch, so that many logins cause one
	triedAt  time.Time
}

type fetchedKeys struct {
	keys []jose.JSONWebKey
	at   time.Time
}

// candidates returns the keys that may have signed a token with this key id, which may be empty.
func (k *keySet) candidates(id string) []jose.JSONWebKey {
	found, stale := k.find(id)
	if len(found) == 0 {
		k.fetching.Lock()
	} else if !stale || !k.fetching.TryLock() {
		return found
	}
	defer k.fetching.Unlock()
	if time.Since(k.triedAt) >= keyFetchGap {
		if err := k.refresh(context.Background()); err != nil {
			k.log.Error("cannot fetch the keys that sign OAuth tokens; keeping those that are known", "error", err)
		}
		k.triedAt = time.Now()
	}
	found, _ = k.find(id)
	return found
}

func (k *keySet) find(id string) (found []jose.JSONWebKey, stale bool) {
	current := k.current.Load()
	if current == nil {
		return nil, true
	}
	found = slices.DeleteFunc(slices.Clone(current.keys), func(key jose.JSONWebKey) bool { return id != "" && key.KeyID != id })
	// A file is cheap to read, so a key that is taken out of it stops working at once.
	return found, k.source.isFile() || time.Since(current.at) >= k.ageMax
}

func (k *keySet) refresh(ctx context.Context) error {
	content, err := k.source.read(ctx)
	if err != nil {
		return err
	}
	keys := parseKeySet(content)
	if len(keys) == 0 {
		return within(k.source.setting, errors.New(`it gives no JSON Web Key Set with a public key for signatures among its "keys"`))
	}
	k.current.Store(&fetchedKeys{keys, time.Now()})
	return nil
}

// parseKeySet passes over the keys that it cannot use, as RFC 7517 asks.
func parseKeySet(content []byte) (keys []jose.JSONWebKey) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(content, &set) != nil {
		return nil
	}
	for _, encoded := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) == nil && key.Use != "enc" {
			if key = key.Public(); key.Valid() {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
