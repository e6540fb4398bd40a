// Command standin takes the place of fleetlens in tests, since it compiles in a moment.
package main

func main() { println("stand-in") }
