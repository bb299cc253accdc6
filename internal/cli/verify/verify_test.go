package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"

	"github.com/miekg/dns"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestRepliesAreJudged(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		want, got []string
		rcode     int
		passes    bool
	}{
		{podAddrs, podAddrs, dns.RcodeSuccess, true},
		{podAddrs, podAddrs[:1], dns.RcodeSuccess, true},
		{podAddrs[1:], podAddrs, dns.RcodeSuccess, false},
		{podAddrs, nil, dns.RcodeNameError, false},
		{nil, nil, dns.RcodeNameError, true},
		{nil, nil, dns.RcodeServerFailure, false},
		{nil, podAddrs, dns.RcodeSuccess, false},
	} {
		reply := &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: test.rcode}}
		for _, addr := range test.got {
			reply.Answer = append(reply.Answer, &dns.A{A: net.ParseIP(addr)})
		}
		if _, err := (question{want: test.want}).judge(reply); (err == nil) != test.passes {
			t.Errorf("%+v: got the error %v", test, err)
		}
	}
}

func TestAllThatMayExistIsDeletedAfterAnInterrupt(t *testing.T) {
	t.Parallel()
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	var made throwaways
	var deleted []string
	add := func(name string, creating, deleting error) {
		remove := func(ctx context.Context) error {
			deleted = append(deleted, name)
			return cmp.Or(ctx.Err(), deleting)
		}
		err := made.create(interrupted, throwaway{name, remove}, func(ctx context.Context) error { return cmp.Or(ctx.Err(), creating) })
		if !errors.Is(err, creating) {
			t.Errorf("%s: got the error %v", name, err)
		}
	}
	add("made", nil, nil)
	add("refused", forbidden, nil)
	add("stuck", nil, errors.New("down"))
	add("unconfirmed", io.EOF, nil)
	got := fmt.Sprint(made.deleteAll(interrupted), " ", deleted)
	if got != "delete the stuck by hand: down [unconfirmed stuck made]" {
		t.Errorf("got %s", got)
	}
}

func TestAServicesDestinationsAndTheirResults(t *testing.T) {
	t.Parallel()
	ports := []model.Port{{Name: "sql", Protocol: "TCP", Number: 5432}, {Name: "dns", Protocol: "UDP", Number: 53}}
	west := &model.Slice{Cluster: "west", Ports: ports, Failing: model.SplitAddrs("10.2.0.2")}
	for i, addr := range model.SplitAddrs("10.2.0.1,10.2.0.2,10.2.0.3") {
		west.Endpoints = append(west.Endpoints, model.Endpoint{Addr: addr, Ready: i == 0})
	}
	service := model.Service{Import: &model.Import{Ports: ports, Addrs: model.SplitAddrs("fd00::1")}, Slices: []*model.Slice{west}}
	all, skipped := Destinations(service, traffic.Decide(service, ""), "db.test.")
	const want = "[the service: db.test.:5432, [fd00::1]:5432 the endpoints in west: 10.2.0.1:5432, 10.2.0.2:5432]"
	if fmt.Sprint(all) != want || len(skipped) != 1 {
		t.Fatalf("got %v, and skipped %q", all, skipped)
	}
	const log = "10.2.0.2 5432 failed nc: can't connect to remote host (10.2.0.2): Connection refused\n10.2.0.1 5432 ok\nfd00::1 5432 ok\n"
	for i, want := range []string{"1 of 2 fail: db.test.:5432 (no result)", "1 of 2 fail: 10.2.0.2:5432 (Connection refused)"} {
		if _, failure := all[i].judge(log); fmt.Sprint(failure) != want {
			t.Errorf("got %v, want %s", failure, want)
		}
	}
}

func TestAHeadlessNameIsTriedOnThePortOfThePodsThatItLeadsTo(t *testing.T) {
	t.Parallel()
	ports := func(number uint16) []model.Port { return []model.Port{{Protocol: "TCP", Number: number}} }
	pods := []model.Endpoint{{Addr: netip.MustParseAddr("10.2.0.1"), Ready: true}}
	service := model.Service{
		Import: &model.Import{Headless: true, Ports: ports(1), Traffic: model.Traffic{Prefer: "cluster=west"}},
		Slices: []*model.Slice{{Cluster: "east", Ports: ports(2), Endpoints: pods}, {Cluster: "west", Ports: ports(3), Endpoints: pods}},
	}
	if all, _ := Destinations(service, traffic.Decide(service, ""), "db.test."); all[0].String() != "the service: db.test.:3" {
		t.Errorf("got %v", all)
	}
}
