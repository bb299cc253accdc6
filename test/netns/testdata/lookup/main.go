// Command lookup prints the addresses that Go's own resolver finds for a name or, with a second argument, its SRV records.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
)

func main() {
	resolver := &net.Resolver{PreferGo: true}
	if len(os.Args) > 2 {
		_, targets, _ := resolver.LookupSRV(context.Background(), "", "", os.Args[1])
		for _, target := range targets {
			fmt.Println(target.Target)
		}
		return
	}
	addrs, _ := resolver.LookupHost(context.Background(), os.Args[1])
	for _, addr := range addrs {
		fmt.Println(addr)
	}
}
