<?xml version="1.0" encoding="UTF-8"?>
<!-- SPDX-License-Identifier: GPL-2.0 -->
<!-- Only names the jar that End.java needs. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
	<modelVersion>4.0.0</modelVersion>
	<groupId>weir</groupId>
	<artifactId>bench-aeron</artifactId>
	<version>0</version>
	<packaging>pom</packaging>
	<dependencies>
		<dependency>
			<groupId>io.aeron</groupId>
			<artifactId>aeron-all</artifactId>
			<version>1.49.3</version>
		</dependency>
	</dependencies>
</project>
