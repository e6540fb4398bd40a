package main

import _ "github.com/spf13/pflag" // a module that only one platform links, whose notice the image must not have
