package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
)

const (
	podsAtOnce = 8
	// podTimeout limits one pod's port-forward and all the questions through it.
	podTimeout = 10 * time.Second
)

// These errors say why none of a hop's pods was asked.
var (
	ErrNoPods      = errors.New("none of its pods is running")
	ErrNotLoopback = errors.New("its pods do not listen on the loopback address, which is all that a port-forward reaches")
)

// Replies says which pods of one DNS server on a query's path answer the plugin's zones. Pods are named as NAMESPACE/NAME.
type Replies struct {
	Hop       *install.Install
	Answering []string
	// Failing has what each pod says in place of the plugin's answer.
	Failing map[string]string
	// Unasked has the reason why each pod could not be asked.
	Unasked map[string]string
	// Err is the reason why no pod at all was asked.
	Err error
}

// AskPods asks each of a hop's pods for a record that only the plugin has, in each forward zone. If shortcut is the cluster's domain,
// it also asks for a name with a pod's first search domain appended, as a pod would.
func AskPods(ctx context.Context, s install.Target, hop *install.Install, zones []string, shortcut string) Replies {
	replies := Replies{Hop: hop, Failing: map[string]string{}, Unasked: map[string]string{}}
	pods, err := runningPods(ctx, s, hop)
	switch {
	case err != nil:
		replies.Err = err
	case len(pods) == 0:
		replies.Err = ErrNoPods
	case hop.Loaded != nil && !hop.Loaded.ListensOnLoopback():
		replies.Err = ErrNotLoopback
	}
	if replies.Err != nil {
		return replies
	}
	var mu sync.Mutex
	workqueue.ParallelizeUntil(ctx, podsAtOnce, len(pods), func(i int) {
		instead, err := askPod(ctx, s, pods[i], zones, shortcut)
		name := kube.KeyOf(pods[i]).String()
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err != nil:
			replies.Unasked[name] = err.Error()
		case instead != "":
			replies.Failing[name] = instead
		default:
			replies.Answering = append(replies.Answering, name)
		}
	})
	replies.Err = ctx.Err()
	return replies
}

// askPod returns what a pod says in place of the plugin's answer, or "" if it gives the plugin's answer.
func askPod(ctx context.Context, s install.Target, pod *corev1.Pod, zones []string, shortcut string) (instead string, err error) {
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	server, err := forwardTo(ctx, s, pod)
	if err != nil {
		return "", err
	}
	for _, sign := range signsOf(zones, shortcut) {
		reply, err := server.Ask(ctx, sign.name, dns.TypeTXT)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			// The pod has passed the query on to a resolver that does not reply.
			return "no reply for " + sign.name, nil
		case err != nil:
			return "", fmt.Errorf("the port-forward carries no query: %w", err)
		case !sign.isIn(reply):
			return fmt.Sprintf("%s without the plugin's record for %s", dns.RcodeToString[reply.Rcode], sign.name), nil
		}
	}
	return "", nil
}

// sign is a name whose reply shows whether it comes from the plugin.
type sign struct {
	name string
	isIn func(reply *dns.Msg) bool
}

func signsOf(zones []string, shortcut string) (signs []sign) {
	for _, zone := range answer.NewZones(zones).Forward() {
		signs = append(signs, sign{VersionName(zone), func(reply *dns.Msg) bool {
			return len(reply.Answer) == 1 && DataOf(reply.Answer[0]) == strconv.Quote(answer.SpecVersion)
		}})
		if shortcut == "" {
			continue
		}
		// The name is random, so no cache has it. Every server says that it does not exist, but only the plugin gives an SOA record for
		// svc.DOMAIN with that.
		searched := strings.ToLower(rand.Text()[:8]) + ".shortcut-check.svc." + zone + "default.svc." + shortcut
		signs = append(signs, sign{searched, func(reply *dns.Msg) bool {
			return len(reply.Ns) == 1 && reply.Ns[0].Header().Name == "svc."+shortcut
		}})
	}
	return signs
}

// VersionName returns the name in a zone that the plugin answers whatever is imported.
func VersionName(zone string) string { return "dns-version." + zone }

// Summary describes the first of some pods, by name, and counts the others.
func Summary(pods map[string]string) string {
	first := slices.Min(slices.Collect(maps.Keys(pods)))
	if len(pods) == 1 {
		return fmt.Sprintf("pod %s: %s", first, pods[first])
	}
	return fmt.Sprintf("pod %s and %d more: %s", first, len(pods)-1, pods[first])
}
