#!/bin/sh
sh test.sh
